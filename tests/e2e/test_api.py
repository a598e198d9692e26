"""One suite for both homes, so that the one-machine API cannot drift from the real one."""

import itertools
import json

import pytest

from support import until
from support.manifests import core, deployment, endpoint, merged, variables

ENDPOINTS = "inferenceendpointconfigs"


def create(home, plural, body, **parameters):
    return home.api.post(home.path(plural), json=body, params=parameters)


def settings(home, name="settings", **fields):
    return create(home, "configmaps", core("ConfigMap", name, **fields)).raise_for_status().json()


def apply(home, plural, body, manager, *subresource, **parameters):
    path = home.path(plural, body["metadata"]["name"], *subresource)
    return home.patch(path, body, "apply-patch+yaml", fieldManager=manager, **parameters)


def outcome(answer):
    return answer.status_code, answer.json().get("reason")


def owned_by(owner):
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "blockOwnerDeletion": True}
    return {"ownerReferences": [reference | {field: owner["metadata"][field] for field in ("name", "uid")}]}


def events_of(home, count, **parameters):
    with home.api.stream("GET", home.path("configmaps"), params={"watch": "true", **parameters}) as stream:
        events = [json.loads(line) for line in itertools.islice(stream.iter_lines(), count)]
    return [(event["type"], event["object"]["metadata"]["name"]) for event in events]


def test_discovery_lists_kinds_with_their_subresources(home):
    groups = {group["name"]: group for group in home.api.get("/apis").json()["groups"]}
    assert [each["version"] for each in groups["inference.sagemaker.aws.amazon.com"]["versions"]] == ["v1", "v1alpha1"]
    resources = home.api.get("/apis/inference.sagemaker.aws.amazon.com/v1").json()["resources"]
    assert {each["name"] for each in resources} == {ENDPOINTS, f"{ENDPOINTS}/status", f"{ENDPOINTS}/scale"}


def test_a_wrong_token_is_refused(home):
    assert outcome(home.api.get(home.path("secrets"), headers={"Authorization": "Bearer x"})) == (401, "Unauthorized")


def test_creation_and_its_refusals(home):
    created = create(home, "configmaps", core("ConfigMap", "settings", data={"a": "1"}))
    assert created.status_code == 201
    assert home.get("configmaps", "settings") == created.json()
    assert outcome(create(home, "configmaps", core("ConfigMap", "settings"))) == (409, "AlreadyExists")
    assert outcome(create(home, "configmaps", core("ConfigMap", "Not_A_Name"))) == (422, "Invalid")
    assert outcome(home.api.get(home.path("configmaps", "absent"))) == (404, "NotFound")
    elsewhere = home.api.post("/api/v1/namespaces/absent/configmaps", json=core("ConfigMap", "settings"))
    assert outcome(elsewhere) == (404, "NotFound")
    generated = create(home, "configmaps", {"metadata": {"generateName": "made-"}}).json()
    assert generated["metadata"]["name"].startswith("made-")
    assert create(home, "configmaps", core("ConfigMap", "dry"), dryRun="All").status_code == 201
    assert home.get("configmaps", "dry") is None


def test_an_update_from_an_old_version_conflicts(home):
    first = settings(home, data={"a": "1"})
    path = home.path("configmaps", "settings")
    assert home.api.put(path, json=first).json()["metadata"]["resourceVersion"] == first["metadata"]["resourceVersion"]
    assert home.api.put(path, json=first | {"data": {"a": "2"}}).status_code == 200
    assert outcome(home.api.put(path, json=first | {"data": {"a": "3"}})) == (409, "Conflict")
    assert home.get("configmaps", "settings")["data"] == {"a": "2"}


@pytest.mark.parametrize(
    ("parameters", "names"),
    [
        ({"labelSelector": "tier=web"}, "a"),
        ({"labelSelector": "tier!=web"}, "bc"),
        ({"labelSelector": "tier in (web, db)"}, "ab"),
        ({"labelSelector": "tier,tier notin (web)"}, "b"),
        ({"labelSelector": "!tier"}, "c"),
        ({"fieldSelector": "metadata.name!=b"}, "ac"),
    ],
)
def test_selectors(home, parameters, names):
    for name, labels in {"a": {"tier": "web"}, "b": {"tier": "db"}, "c": {}}.items():
        settings(home, name, metadata={"labels": labels})
    assert "".join(item["metadata"]["name"] for item in home.list("configmaps", **parameters)) == names


def test_a_list_comes_in_pages(home):
    for name in "abc":
        settings(home, name)
    first = home.api.get(home.path("configmaps"), params={"limit": 2}).json()
    rest = home.list("configmaps", **{"limit": 2, "continue": first["metadata"]["continue"]})
    assert [[item["metadata"]["name"] for item in page] for page in (first["items"], rest)] == [["a", "b"], ["c"]]


def test_a_watch_replays_changes_as_its_selector_sees_them(home):
    version = settings(home, "before")["metadata"]["resourceVersion"]
    settings(home, "a", metadata={"labels": {"on": "yes"}})
    settings(home, "b")
    home.patch(home.path("configmaps", "a"), {"data": {"x": "1"}})
    home.patch(home.path("configmaps", "b"), {"metadata": {"labels": {"on": "yes"}}})
    home.patch(home.path("configmaps", "a"), {"metadata": {"labels": None}})
    home.api.delete(home.path("configmaps", "b"))
    assert events_of(home, 5, resourceVersion=version, labelSelector="on") == [
        ("ADDED", "a"),
        ("MODIFIED", "a"),
        ("ADDED", "b"),
        ("DELETED", "a"),
        ("DELETED", "b"),
    ]
    assert sorted(events_of(home, 2)) == [("ADDED", "a"), ("ADDED", "before")]


def test_json_and_strategic_patches(home):
    create(home, "deployments", deployment(replicas=0, env=variables(A="1", B="2", C="3")))
    path = home.path("deployments", "chat")
    change = {"name": "main", "env": [{"name": "A", "$patch": "delete"}, {"name": "C", "value": "4"}]}
    patched = home.patch(path, {"spec": {"template": {"spec": {"containers": [change]}}}}, "strategic-merge-patch+json")
    container = patched.json()["spec"]["template"]["spec"]["containers"][0]
    assert (container["image"], container["env"]) == ("none", variables(B="2", C="4"))

    operations = [
        {"op": "test", "path": "/spec/replicas", "value": 0},
        {"op": "add", "path": "/spec/paused", "value": True},
    ]
    assert home.patch(path, operations, "json-patch+json").json()["spec"]["paused"]
    assert home.patch(path, [operations[0] | {"value": 7}], "json-patch+json").is_client_error


def test_apply_removes_only_its_own_fields(home):
    apply(home, "configmaps", core("ConfigMap", "settings", data={"a": "1", "b": "2", "both": "3"}), "first")
    apply(home, "configmaps", core("ConfigMap", "settings", data={"c": "4", "both": "3"}), "second")
    result = apply(home, "configmaps", core("ConfigMap", "settings", data={"a": "1"}), "first").json()
    assert result["data"] == {"a": "1", "c": "4", "both": "3"}
    assert {entry["manager"]: entry["fieldsV1"] for entry in result["metadata"]["managedFields"]} == {
        "first": {"f:data": {"f:a": {}}},
        "second": {"f:data": {"f:both": {}, "f:c": {}}},
    }
    assert apply(home, "configmaps", core("ConfigMap", "settings", data={"a": "1"}), "first").json() == result


def test_apply_conflicts_over_anothers_field_unless_forced(home):
    apply(home, "configmaps", core("ConfigMap", "settings", data={"a": "1"}), "first")
    wanted = core("ConfigMap", "settings", data={"a": "2"})
    refused = apply(home, "configmaps", wanted, "second")
    assert refused.status_code == 409
    assert 'conflict with "first": .data.a' in refused.json()["message"]
    assert apply(home, "configmaps", wanted, "second", force="true").json()["data"] == {"a": "2"}


def test_apply_merges_lists_by_key_and_keeps_their_order(home):
    apply(home, "deployments", deployment(replicas=0, env=variables(A="1", B="2")), "first")
    apply(home, "deployments", deployment(replicas=0, env=variables(Z="9")), "second")
    result = apply(home, "deployments", deployment(replicas=0, env=variables(C="3", A="1")), "first").json()
    names = [variable["name"] for variable in result["spec"]["template"]["spec"]["containers"][0]["env"]]
    assert sorted(names) == ["A", "C", "Z"]
    assert names.index("C") < names.index("A")


def test_a_block_dropped_from_an_apply_takes_its_defaults_along(home):
    with_block = apply(home, ENDPOINTS, endpoint(replicas=0, metrics={"enabled": False}), "first").json()
    assert with_block["spec"]["metrics"] == {"enabled": False, "metricsScrapeIntervalSeconds": 15}
    assert "metrics" not in apply(home, ENDPOINTS, endpoint(replicas=0), "first").json()["spec"]


def test_scale_and_status_change_only_their_own_part(home):
    created = create(home, ENDPOINTS, endpoint(replicas=0) | {"status": {"replicas": 9}}).json()
    assert "status" not in created
    after_status = home.patch(
        home.path(ENDPOINTS, "chat", "status"), {"spec": {"replicas": 5}, "status": {"replicas": 7}}
    )
    assert (after_status.json()["spec"]["replicas"], after_status.json()["status"]["replicas"]) == (0, 7)
    assert after_status.json()["metadata"]["generation"] == 1

    scale = home.patch(home.path(ENDPOINTS, "chat", "scale"), {"spec": {"replicas": 1}}).json()
    assert (scale["kind"], scale["spec"]) == ("Scale", {"replicas": 1})
    assert (home.endpoint()["spec"]["replicas"], home.endpoint()["metadata"]["generation"]) == (1, 2)


def test_both_versions_show_one_object(home):
    old = "inference.sagemaker.aws.amazon.com/v1alpha1"
    path = home.path(ENDPOINTS).replace("/v1/", "/v1alpha1/")
    assert home.api.post(path, json=endpoint(replicas=0) | {"apiVersion": old}).json()["apiVersion"] == old
    assert home.endpoint()["apiVersion"] == "inference.sagemaker.aws.amazon.com/v1"
    assert home.endpoint()["spec"]["worker"]["modelVolumeMount"]["mountPath"] == "/opt/ml/model"


def test_unknown_fields_are_refused_when_strict_and_otherwise_dropped(home):
    body = endpoint(replicas=0, replica=2)
    assert create(home, ENDPOINTS, body, fieldValidation="Strict").is_client_error
    assert "replica" not in create(home, ENDPOINTS, body).json()["spec"]


def test_intelligent_routing_cannot_be_switched(home):
    create(home, ENDPOINTS, endpoint(replicas=0))
    refused = home.patch(home.path(ENDPOINTS, "chat"), {"spec": {"intelligentRoutingSpec": {"enabled": True}}})
    assert outcome(refused) == (422, "Invalid")
    assert "cannot change once the endpoint exists" in refused.json()["message"]


def test_string_data_becomes_data(home):
    created = create(home, "secrets", core("Secret", "token", stringData={"key": "välue"})).json()
    assert (created["type"], created["data"], created.get("stringData")) == ("Opaque", {"key": "dsOkbHVl"}, None)


def test_a_finalizer_holds_a_deletion(home):
    settings(home, metadata={"finalizers": ["example.com/hold"]})
    path = home.path("configmaps", "settings")
    home.api.delete(path)
    assert "deletionTimestamp" in home.get("configmaps", "settings")["metadata"]
    more = {"metadata": {"finalizers": ["example.com/hold", "example.com/late"]}}
    assert outcome(home.patch(path, more)) == (422, "Invalid")
    home.patch(path, {"metadata": {"finalizers": None}})
    assert home.get("configmaps", "settings") is None


def test_dependents_go_with_their_last_owner(home):
    owner, other = settings(home, "owner"), settings(home, "other")
    child = settings(home, "child", metadata=owned_by(owner))
    settings(home, "grandchild", metadata=owned_by(child))
    both = owned_by(owner)["ownerReferences"] + owned_by(other)["ownerReferences"]
    settings(home, "shared", metadata={"ownerReferences": both})
    home.api.delete(home.path("configmaps", "owner"))
    until(lambda: [item["metadata"]["name"] for item in home.list("configmaps")] == ["other", "shared"])


def test_foreground_deletion_waits_for_dependents(home):
    held = merged(owned_by(settings(home, "owner")), {"finalizers": ["example.com/hold"]})
    settings(home, "child", metadata=held)
    home.api.delete(home.path("configmaps", "owner"), params={"propagationPolicy": "Foreground"})
    until(lambda: "deletionTimestamp" in home.get("configmaps", "child")["metadata"])
    assert home.get("configmaps", "owner")
    home.patch(home.path("configmaps", "child"), {"metadata": {"finalizers": None}})
    until(lambda: home.list("configmaps") == [])


def test_orphaned_dependents_stay(home):
    settings(home, "child", metadata=owned_by(settings(home, "owner")))
    home.api.delete(home.path("configmaps", "owner"), params={"propagationPolicy": "Orphan"})
    until(lambda: home.get("configmaps", "owner") is None)
    assert "ownerReferences" not in home.get("configmaps", "child")["metadata"]


def test_a_namespace_takes_its_content_along(home):
    settings(home)
    path = f"/api/v1/namespaces/{home.namespace}"
    assert home.api.delete(path).json()["status"]["phase"] == "Terminating"
    until(lambda: home.api.get(path).status_code == 404)
    assert home.get("configmaps", "settings") is None


def test_an_edit_keeps_a_count_that_someone_else_scaled(home):
    home.apply(endpoint(replicas=1))
    until(lambda: home.get("deployments", "chat"))
    home.davit("scale", "deployment/chat", "--replicas", 4)
    home.patch(home.path("deployments", "chat"), {"metadata": {"annotations": {"example.com/note": "kept"}}})
    version = home.get("deployments", "chat")["metadata"]["resourceVersion"]
    home.apply(endpoint(replicas=1, worker={"environmentVariables": variables(EDITED="yes")}))

    with home.api.stream(
        "GET", home.path("deployments"), params={"watch": "true", "resourceVersion": version}
    ) as stream:
        for line in stream.iter_lines():
            seen = json.loads(line)["object"]
            assert seen["spec"]["replicas"] == 4
            if "EDITED" in json.dumps(seen["spec"]):
                break
    assert seen["metadata"]["annotations"]["example.com/note"] == "kept"
    home.davit("scale", "iec", "chat", "--replicas", 2)
    until(lambda: home.get("deployments", "chat")["spec"]["replicas"] == 2)


def test_children_that_are_edited_or_deleted_are_put_right(home):
    home.serve(endpoint(replicas=0))
    image = "/spec/template/spec/containers/0/image"
    home.patch(
        home.path("deployments", "chat"), [{"op": "replace", "path": image, "value": "other"}], "json-patch+json"
    )
    home.api.delete(home.path("services", "chat-routing-service"))
    until(lambda: home.get("services", "chat-routing-service"))
    until(lambda: home.get("deployments", "chat")["spec"]["template"]["spec"]["containers"][0]["image"] != "other")


def test_anothers_deployment_of_the_same_name_is_left_alone(home):
    theirs = create(home, "deployments", deployment(replicas=0)).json()
    home.apply(endpoint(replicas=0), endpoint("other", replicas=0))
    home.await_condition("DeploymentFailed", saying="a Deployment called chat exists already")
    home.await_condition("DeploymentComplete", "other")
    assert home.get("deployments", "chat")["spec"] == theirs["spec"]
    home.davit("delete", "deployment", "chat", "--wait=false", "--cascade", "background")
    home.await_condition("DeploymentComplete")


def test_kubectl_does_its_daily_work(home, tmp_path):
    manifest = tmp_path / "objects.json"

    def kubectl_apply(*objects, **options):
        manifest.write_text("\n".join(map(json.dumps, objects)))
        return home.kubectl("apply", "-f", manifest, **options)

    assert kubectl_apply(endpoint(replicas=0), deployment("web", 0, env=variables(A="1", B="2"))).count("created") == 2
    edited = [endpoint(replicas=0, modelVersion="2"), deployment("web", 0, env=variables(C="3", B="2"))]
    assert kubectl_apply(*edited).count("configured") == 2
    assert kubectl_apply(*edited).count("unchanged") == 2
    assert home.kubectl("get", "deploy/web", "-o", "jsonpath={.spec.template.spec.containers[0].env[*].name}") == "C B"
    assert 'unknown field "' in kubectl_apply(endpoint(replica=1), code=1)

    home.kubectl("wait", "iec/chat", "--for=condition=DeploymentComplete")
    heading, row = (line.split() for line in home.kubectl("get", "iec").splitlines())
    assert (heading[:3], row[:3]) == (["NAME", "MODEL", "STATE"], ["chat", "chat", "DeploymentComplete"])
    assert "DeploymentComplete" in home.kubectl("describe", "iec", "chat")
    assert "RollingUpdate" in home.kubectl("describe", "deployment", "web")
    home.kubectl("scale", "iec/chat", "--replicas=1")
    assert home.endpoint()["spec"]["replicas"] == 1

    home.kubectl("create", "secret", "generic", "token", "--from-literal=key=välue", "--from-literal=empty=")
    assert home.get("secrets", "token")["data"] == {"key": "dsOkbHVl", "empty": ""}
    home.kubectl("create", "configmap", "settings", "--from-literal=a=1")
    assert home.get("configmaps", "settings")["data"] == {"a": "1"}
    home.kubectl("create", "namespace", f"{home.namespace}-more")
    home.kubectl("delete", "-f", manifest)
    until(lambda: home.get("deployments", "chat") is None)
