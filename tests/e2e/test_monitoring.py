"""The chart's alert rules and dashboard, checked by promtool and against what Davit really publishes."""

import json
import re

import yaml

from support import ROOT
from support.caches import await_copies, cache, node_group
from support.manifests import endpoint
from support.programs import metrics_page, run


def rendered(env):
    flags = ["--set", "monitoring.prometheusOperator=true", "--show-only", "templates/monitoring.yaml"]
    found = {
        each["kind"]: each
        for each in yaml.safe_load_all(run("template", ROOT / "deploy/chart", *flags, program="helm", env=env))
    }
    panels = json.loads(found["ConfigMap"]["data"]["davit.json"])["panels"]
    return found["PrometheusRule"]["spec"], [target["expr"] for panel in panels for target in panel["targets"]]


def test_every_query_parses_and_names_only_metrics_that_exist(up, hub, env, tmp_path, operator):
    rules, queries = rendered(env)
    rules["groups"].append(
        {"name": "panels", "rules": [{"record": f"panel{n}", "expr": each} for n, each in enumerate(queries)]}
    )
    (tmp_path / "rules").write_text(json.dumps(rules))
    run("check", "rules", tmp_path / "rules", program="promtool", env=env)

    machine = up()
    machine.serve(endpoint(), node_group(), cache())
    await_copies(machine, cache(), available=1, total=1)
    machine.chat(stream=True)
    leader = operator("--admin-listen", "127.0.0.1:0").await_log(r"admin routes on (\S+)")[1]
    page = metrics_page(machine.admin_url) + metrics_page(leader)
    used = set(re.findall(r"davit_\w+", json.dumps(rules)))
    assert len(used) > 10 and used <= set(re.findall(r"davit_\w+", page))


def test_failing_requests_raise_an_alert_and_callers_own_mistakes_do_not(env, tmp_path):
    rules, _ = rendered(env)
    (tmp_path / "rules").write_text(json.dumps(rules))
    series = [
        {"series": f'davit_requests_total{{namespace="a",endpoint="{name}",code="{code}"}}', "values": f"0+{step}x20"}
        for name, code, step in [("sick", 200, 90), ("sick", 502, 10), ("well", 200, 10), ("well", 400, 90)]
    ]
    firing = (
        'ALERTS{alertname="DavitRequestsFailing",alertstate="firing",namespace="a",endpoint="sick",severity="critical"}'
    )
    check = {
        "expr": 'ALERTS{alertname="DavitRequestsFailing"}',
        "eval_time": "15m",
        "exp_samples": [{"labels": firing, "value": 1}],
    }
    test = {"rule_files": ["rules"], "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [check]}]}
    (tmp_path / "test").write_text(json.dumps(test))
    assert "SUCCESS" in run("test", "rules", tmp_path / "test", program="promtool", env=env)
