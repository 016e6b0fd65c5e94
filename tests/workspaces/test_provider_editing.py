import pytest

from turnscope.errors import UserError
from turnscope.workspaces.provider_editing import add_provider, delete_provider, update_provider

PROVIDER_FIELDS = {"kind": "compatible", "base_url": "https://old.invalid/v1", "api_key_env": "OLD_KEY"}


@pytest.mark.parametrize(
    ("changes", "expected_variable"),
    [
        ({"base_url": "https://old.invalid/v2"}, "OLD_KEY"),
        ({"base_url": "https://new.invalid/v1"}, None),
        ({"base_url": "http://old.invalid/v1"}, None),
        ({"base_url": "https://new.invalid/v1", "api_key_env": "NEW_KEY"}, "NEW_KEY"),
    ],
)
def test_unchanged_key_variable_is_removed_when_the_origin_changes(workspace, changes, expected_variable):
    add_provider(workspace, "gateway", PROVIDER_FIELDS)
    update_provider(workspace, workspace.config.providers["gateway"], PROVIDER_FIELDS | changes)
    assert workspace.config.providers["gateway"].api_key_env == expected_variable


@pytest.mark.parametrize("name", ["", "builtin", "gateway"])
def test_empty_or_duplicate_name_is_rejected(workspace, name):
    add_provider(workspace, "gateway", PROVIDER_FIELDS)
    with pytest.raises(UserError, match="name"):
        add_provider(workspace, name, PROVIDER_FIELDS)


def test_deleting_a_provider_deletes_its_key(workspace):
    add_provider(workspace, "gateway", PROVIDER_FIELDS, "sk-test-key", save_key=True)
    provider = workspace.config.providers["gateway"]
    assert workspace.keys.find_key(provider)
    delete_provider(workspace, provider)
    assert "gateway" not in workspace.config.providers
    assert not workspace.keys.find_key(provider)


@pytest.mark.parametrize("keep_credentials", [False, True])
def test_changing_the_url_requires_keep_credentials(workspace, keep_credentials):
    fields = PROVIDER_FIELDS | {"headers": {"X-Team": "red"}}
    add_provider(workspace, "gateway", fields, "sk-test-key", save_key=True)
    provider, changes = workspace.config.providers["gateway"], fields | {"base_url": "https://new.invalid/v1"}
    with pytest.raises(UserError, match="key and headers"):
        update_provider(workspace, provider, changes)
    update_provider(workspace, provider, changes, keep_credentials=keep_credentials)
    updated_provider = workspace.get_providers()["gateway"]
    assert (bool(updated_provider.key), bool(updated_provider.headers)) == (keep_credentials, keep_credentials)
    assert workspace.list_unused_keys() == []


def test_keys_left_by_removed_providers_are_deleted(workspace):
    add_provider(workspace, "gateway", PROVIDER_FIELDS, "sk-test-key", save_key=True)
    provider = workspace.config.providers["gateway"]
    for name in ("removed", "gateway", "azure"):
        earlier_provider = provider.model_copy(update={"name": name, "base_url": "https://earlier.invalid"})
        workspace.keys.set_key(earlier_provider, "sk-earlier", save=True)
    workspace.delete_keys_of_removed_providers()
    assert [owner.name for owner in workspace.list_unused_keys()] == ["gateway", "azure"]
    delete_provider(workspace, provider)
    assert [owner.name for owner in workspace.keys.list_saved_key_scopes()] == ["azure"]


@pytest.mark.parametrize("change", ["comment_out", "rename", "move_file"])
def test_saved_key_is_retained_after_a_manual_change_to_its_provider(workspace, change):
    add_provider(workspace, "gateway", PROVIDER_FIELDS, "sk-test-key", save_key=True)
    config_path = workspace.data_directory / "config.toml"
    config_text = config_path.read_text()
    if change == "move_file":
        config_path.unlink()
    else:
        config_path.write_text(
            config_text.replace(".gateway]", ".renamed]")
            if change == "rename"
            else "#" + config_text.replace("\n", "\n#")
        )
    workspace.delete_keys_of_removed_providers()
    config_path.write_text(config_text)
    assert workspace.get_providers()["gateway"].key == "sk-test-key"
