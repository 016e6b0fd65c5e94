from turnscope.extraction.config import ExtractionConfig
from turnscope.extraction.corrections import Corrections
from turnscope.extraction.documents import Document
from turnscope.extraction.job_data import EXTRACT_JOB, ExtractionJobData, update_corrections
from turnscope.storage.serialization import encode_json

EXTRACTION_CONFIG = ExtractionConfig(json_schema={"type": "object"}, multiple_records=True, max_retries=2)
DOCUMENTS = [Document("a", "Ada", "a.pdf", error="A page is a scan.")]


def test_hashed_config_json_keeps_its_keys_and_their_order():
    expected_json = b'{"json_schema":{"type":"object"},"many":true,"method":"auto","examples":[],"reasks":2}'
    assert encode_json(EXTRACTION_CONFIG) == expected_json


def test_job_data_is_dumped_under_the_stored_keys():
    job = EXTRACT_JOB.create_job(ExtractionJobData(config=EXTRACTION_CONFIG, documents=DOCUMENTS))
    assert list(job.data) == ["plan", "model", "methods", "corrections", "superseded", "page", "documents"]
    assert job.data["documents"][0]["problem"] == "A page is a scan."


def test_updating_corrections_preserves_the_other_job_data(workspace):
    job_data = ExtractionJobData(
        config=EXTRACTION_CONFIG, documents=DOCUMENTS, example_name="Receipts", page_state={"source": "x"}
    )
    workspace.store.save_job(job := EXTRACT_JOB.create_job(job_data))
    corrections = Corrections(cell_pointers=["/name"], values_by_pointer={"/name": "Ida"})
    update_corrections(workspace.store, job.id, "a", lambda _: corrections)
    stored_job_data = EXTRACT_JOB.read_job_data(workspace.store.get_job(job.id))
    assert stored_job_data == job_data.model_copy(update={"corrections": {"a": corrections}})


def test_correction_with_a_malformed_pointer_is_skipped():
    corrections = Corrections(cell_pointers=["/a~2"], values_by_pointer={"/a~2": "x"})
    assert corrections.apply_to({"a": "y"}, {"properties": {"a": {"type": "string"}}}) == ({"a": "y"}, [])
