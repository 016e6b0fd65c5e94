import pytest

from turnscope.errors import UserError
from turnscope.extraction.uploads import Upload, add_uploads

HALF_MEGABYTE = b"x" * 2**19


def test_a_duplicate_upload_is_skipped_and_uses_no_quota():
    uploads = [Upload("a.txt", HALF_MEGABYTE)]
    add_uploads(uploads, [Upload("a.txt", HALF_MEGABYTE), Upload("b.txt", HALF_MEGABYTE)], quota_mb=1)
    assert [upload.name for upload in uploads] == ["a.txt", "b.txt"]


def test_a_file_over_the_quota_is_rejected_and_smaller_files_are_added():
    uploads = [Upload("a.txt", HALF_MEGABYTE)]
    with pytest.raises(UserError, match=r"1 MB .* large\.txt was not added"):
        add_uploads(uploads, [Upload("large.txt", HALF_MEGABYTE + b"x"), Upload("small.txt", b"x")], quota_mb=1)
    assert [upload.name for upload in uploads] == ["a.txt", "small.txt"]


def test_file_that_is_uploaded_twice_at_once_is_added_once():
    add_uploads(uploads := [], [Upload("a.txt", b"x"), Upload("a.txt", b"x")], quota_mb=1)
    assert uploads == [Upload("a.txt", b"x")]
