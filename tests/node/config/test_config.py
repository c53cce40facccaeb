import re
from itertools import count

import pytest

from node.config.settings import TEMPLATE, ConfigError, load_config

TEXT = TEMPLATE.read_text()


def load(tmp_path, content):
    (path := tmp_path / "jawnode.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(path)


def test_the_template_listens_on_loopback_and_keeps_its_data_beside_it(tmp_path):
    config = load(tmp_path, TEXT)
    assert (config.dicom.host, config.web.host, config.data_dir) == (
        "127.0.0.1",
        "127.0.0.1",
        tmp_path / "jawnode-data",
    )
    assert (config.destinations["PACS"].host, config.destinations["PACS"].port) == ("127.0.0.1", 4242)


def test_only_a_site_that_chose_retention_has_it(tmp_path):
    assert (load(tmp_path, "").retention.images_days, load(tmp_path, TEXT).retention.images_days) == (None, 30)


def test_every_example_in_the_template_is_valid(tmp_path):
    config = load(tmp_path, re.sub(r'^# (?=\[|[\w"]+ = )', "", TEXT, flags=re.MULTILINE))
    assert config.models == {"ct_mandible": tmp_path / "my-bundle"}
    assert config.rules and config.holds.pipelines and config.cephalometry.magnification and config.peers[0].objects


def test_a_file_saved_on_windows_loads_alike(tmp_path):
    assert load(tmp_path, TEXT.replace("\n", "\r\n").encode("utf-8-sig")) == load(tmp_path, TEXT)


def test_results_go_back_to_the_sender_by_default(tmp_path):
    assert load(tmp_path, TEXT.replace("results_to", "# results_to")).peers[0].destinations == ("PACS",)


def test_the_environment_overrides_one_value_of_a_section(tmp_path, monkeypatch):
    monkeypatch.setenv("JAWNODE_DICOM__PORT", "104")
    config = load(tmp_path, TEXT.replace('"JAWNODE"', '"JAW2"'))
    assert (config.dicom.port, config.dicom.ae_title) == (104, "JAW2")


def test_a_mistake_in_the_environment_is_traced_to_it(tmp_path, monkeypatch):
    monkeypatch.setenv("JAWNODE_WEB__PROT", "1")
    with pytest.raises(ConfigError, match=r"JAWNODE_WEB__PROT\): unknown setting; did you mean port"):
        load(tmp_path, TEXT)
    monkeypatch.setenv("JAWNODE_PEERS", "PACS")
    with pytest.raises(ConfigError, match="must hold JSON"):
        load(tmp_path, TEXT)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            TEXT.replace("settle_seconds", "setle_seconds"),
            "setle_seconds: unknown setting; did you mean settle_seconds",
        ),
        (TEXT + "settle_seconds = 1", "peers.1.settle_seconds: unknown setting; it belongs above the first section"),
        ("syslog_host = 'x'", "it belongs under audit"),
        ("[audit]\nsyslog_hots = 'x'", "did you mean syslog_host"),
        (TEXT.replace("[[peers]]", "[peers]"), r"write \[\[peers\]\]"),
        (TEXT.replace('["PACS"]', '"PACS"'), "peers.1.results_to: this is a list"),
        (r'data_dir = "D:\data"', "a path has / for"),
        ("_env_file = 'x'", "_env_file: unknown setting"),
        (TEXT.replace("4242", "99999"), "peers.1.port"),
        (TEXT.replace('["PACS"]', '["ARCHIVE"]'), "go to ARCHIVE, which needs"),
        (TEXT.replace('"JAWNODE"', '"A_TITLE_THAT_IS_TOO_LONG"'), "dicom.ae_title"),
        (TEXT + '[[peers]]\nae_title = "PACS"\nhost = "x"', "PACS is listed twice"),
        (TEXT.replace('"auto"', "auto"), "not valid TOML.*line"),
        (TEXT.replace('"JAWNODE"', '"KIEFERKNÖTCHEN"'), "only ASCII"),
        ("# Zürich".encode("cp1252"), "not UTF-8"),
        (TEXT + 'objects = ["dicom"]', "peers.1.objects.1: Input should be 'seg'"),
        ('holds.pipelines = ["ceph"]', "no pipeline 'ceph'.*: ct_mandible"),
        ('models.ceph = "folder"', "models.ceph: .here is no pipeline"),
        ('rules = [{when = {Station = "A"}, force = "ct_mandible"}]', "rules.1.when.Station: .*not a DICOM keyword"),
        ('rules = [{when = {PixelData = "A"}, force = "ct_mandible"}]', "holds no text"),
        ('rules = [{when = {}, force = "ct_mandible"}]', "rules.1: a rule needs a condition"),
        ('rules = [{when = {Modality = "CT"}}]', "either force or forbid"),
        ("retention.results_days = 1", "needs an images_days"),
        ("retention.images_days = 0", "retention.images_days"),
        ('database_url = "mysql://host/db"', "write it as postgresql://"),
        ('database_url = "postgresql://me:p@ss@host/db"', "%40 for @"),
    ],
    ids=count(),
)
def test_a_mistake_is_named(content, words, tmp_path):
    with pytest.raises(ConfigError, match=words):
        load(tmp_path, content)
