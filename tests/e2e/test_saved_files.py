"""Manifests as people really save them, and as no one should."""

import json
import resource
import subprocess

import pytest
import yaml

from support import DAVIT, ROOT
from support.manifests import core, endpoint
from support.programs import run

EXAMPLE = ROOT / "examples/chat.yaml"


def as_list(text):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(text)]}).encode()


def with_anchors(text):
    edited = text.replace("  name: chat\n", "  <<: [{name: &name chat}, {name: other}]\n", 1)
    assert "modelName: chat" in edited
    return edited.replace("modelName: chat", "modelName: *name").encode()


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-big": lambda text: f"\ufeff{text}".replace("\n", "\r\n").encode("utf-16-be"),
    "comments": lambda text: text.replace("\n", " # é: [\n").encode(),
    "anchors": with_anchors,
    "empty-documents": lambda text: f"---\n# nothing\n---\n{text}\n...\n---\n".encode(),
    "json": lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode(),
    "list": as_list,
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_file_saved_another_way_renders_the_same_however_it_is_given(env, tmp_path, save):
    path = tmp_path / "a folder/other.YML"
    path.parent.mkdir()
    path.write_bytes(save(EXAMPLE.read_text()))
    path.with_name("README.md").write_text("not: [a manifest")
    wanted = run("render", "-f", EXAMPLE, env=env)
    assert run("render", "-f", path, env=env) == run("render", "-f", path.parent, env=env) == wanted
    piped = subprocess.run([DAVIT, "render", "-f", "-"], input=path.read_bytes(), env=env, capture_output=True)
    assert piped.stdout.decode() == wanted


def test_what_kubectl_exports_applies_as_the_same_object(cluster, machine):
    cluster.kubectl("apply", "-f", EXAMPLE)
    cluster.await_condition("DeploymentInProgress")
    exported = cluster.kubectl("get", "inferenceendpointconfigs", "-o", "yaml", "--show-managed-fields")
    assert all(word in exported for word in ("managedFields", "status", "resourceVersion", "kind: List"))
    machine.davit("apply", "-f", "-", stdin=exported.replace(cluster.namespace, "default"))
    assert machine.endpoint()["spec"] == cluster.endpoint()["spec"]


def test_bare_words_and_numbers_mean_what_they_mean_to_kubectl(cluster):
    words = "yes No on OFF y N tRUE ~ Null 1e3 1E+3 1.5e-1 1. .5 -0 +7 010 08 0o17 0x1F 0b11 1_000 1:30 1.10 2001-12-14"
    words += " 1e 0x 500m 4Gi 9007199254740993 = '1e3' \"yes\""
    manifest = endpoint(kubernetes={"volumes": [{"name": "weights", "emptyDir": {}, "words": "WORDS"}]})
    text = "---\n" + json.dumps(manifest).replace('"WORDS"', f"[ {' , '.join(words.split())} ]")
    theirs = json.loads(cluster.kubectl("label", "--local", "-f", "-", "a=b", "-o", "json", stdin=text))
    ours = json.loads(run("render", "-f", "-", "-o", "json", stdin=text, env=cluster.env))["items"][0]
    volumes = theirs["spec"]["kubernetes"]["volumes"], ours["spec"]["template"]["spec"]["volumes"]
    assert json.dumps(volumes[0][0]["words"]) == json.dumps(volumes[1][-1]["words"])


def test_any_spelling_of_a_quantity_gives_the_same_sizes(env):
    def sizes(memory):
        worker = {"command": ["vllm", "serve"], "resources": {"limits": {"memory": memory}}}
        manifest = endpoint(worker=worker, kvCacheSpec={"enableL1Cache": True})
        children = json.loads(run("render", "-f", "-", "-o", "json", stdin=json.dumps(manifest), env=env))
        return children["items"][0]["spec"]["template"]["spec"]["containers"][0]["env"]

    for spelling in ("65536Mi", "+64.0Gi", ".0625Ti", "68719476736", 68719476736, "6.8719476736e10", "68719476736000m"):
        assert sizes(spelling) == sizes("64Gi") != sizes("32Gi"), spelling


@pytest.mark.parametrize(
    ("edit", "place", "words"),
    [
        (("  modelName", "\tmodelName"), "modelName", "indent with spaces"),
        (("modelName: chat", "modelName: a\n  modelName: chat"), "modelName: chat", "given twice"),
        (("modelName: chat", "modelName: no"), "modelName", "quot"),
        (("modelName: chat", "modelName: {{ name }}"), "modelName", "template"),
        (("modelName: chat", "modelName: *name"), "modelName", "no anchor &name"),
    ],
)
def test_an_ambiguous_or_wrong_file_is_refused_by_cause_and_line(env, edit, place, words):
    text = EXAMPLE.read_text().replace(*edit)
    line = text[: text.index(place)].count("\n") + 1
    message = run("validate", "-f", "-", stdin=text, env=env, code=1)
    assert f"<stdin>:{line}:" in message
    assert words in message


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))
TOO_MUCH = {
    "size": (lambda: "# " + "x" * (17 << 20), "16 MiB"),
    "nesting": (lambda: "[" * (8 << 20), "nested more than 100 levels"),
    "aliases": (lambda: LAUGHS, "once aliases are expanded"),
    "long-aliases": (lambda: f"- &a {'x' * (1 << 20)}\n" + "- *a\n" * 100_000, "once aliases are expanded"),
    "values": (lambda: "- 1\n" * (3 << 20), "more than 1000000 values"),
    "objects": (lambda: "\n---\n".join(json.dumps(core("ConfigMap", f"n{n}")) for n in range(50_000)), "10000 objects"),
}


def capped(*arguments, env):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (384 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (10,) * 2)

    done = subprocess.run([DAVIT, *arguments], env=env, preexec_fn=cap, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr[:2000]
    return done.stderr


@pytest.mark.release_only
@pytest.mark.parametrize(("make", "words"), TOO_MUCH.values(), ids=TOO_MUCH)
def test_a_manifest_past_a_limit_is_refused_within_caps_on_memory_and_processor(env, tmp_path, make, words):
    (tmp_path / "large.yaml").write_text(make())
    (line,) = capped("validate", "-f", tmp_path / "large.yaml", env=env).splitlines()
    assert words in line


@pytest.mark.release_only
def test_endless_input_is_refused(env):
    assert "16 MiB" in capped("validate", "-f", "/dev/zero", env=env)
