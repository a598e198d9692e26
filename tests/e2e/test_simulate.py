"""`davit simulate`, on traces that people might hand it."""

import json

import pytest

from support import shared
from support.programs import run

ROWS = [("2023-11-16 18:17:03.97", 4808, 10), ("2023-11-16 18:17:04.03", 3180, 8), ("2023-11-16 18:17:05", 110, 27)]
HEADING = ("TIMESTAMP", "ContextTokens", "GeneratedTokens")


def csv(rows=ROWS, heading=HEADING, separator=",", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in (heading, *rows))


@pytest.fixture
def simulate(tmp_path, env):
    def simulate(content, *flags, **options):
        (tmp_path / "trace").write_bytes(content if isinstance(content, bytes) else content.encode())
        return run("simulate", "--trace", tmp_path / "trace", *flags, env=env, **options)

    return simulate


@pytest.mark.parametrize(
    "saved",
    [
        csv(end="\r\n").encode("utf-8-sig"),
        csv(end="\r").encode("utf-16"),
        csv(separator=";") + ";;\n\n",
        csv([[f'"{cell}"' for cell in row] for row in ROWS], separator="\t"),
        csv([row[::-1] for row in reversed(ROWS)], [name.lower() for name in reversed(HEADING)]),
        csv([(time.replace(" ", "T") + "+00:00", *rest) for time, *rest in ROWS]),
    ],
)
def test_a_trace_saved_another_way_gives_the_same_result(simulate, saved):
    assert simulate(saved, "-o", "json") == simulate(csv(), "-o", "json")


def test_bad_rows_are_counted_and_named_and_the_rest_replayed(simulate, tmp_path, env):
    good = {"timestamp": 0, "input_length": 1024, "output_length": 2, "hash_ids": [1, 2]}
    bad = [{"input_length": -1}, {"output_length": 1e30}, {"timestamp": "soon"}, {"hash_ids": 3}]
    rows = [json.dumps(good | changes) for changes in [{}, *bad, {"timestamp": 9000, "hash_ids": [1.0, "2"]}]]
    report = json.loads(simulate("\n".join([*rows, '{"timest']), "-o", "json", "--replicas", "1"))
    assert (report["requests"], report["skipped_rows"], report["duration_seconds"]) == (2, 5, 9)
    assert {each["hit_ratio"] for each in report["strategies"]} == {0.5}
    assert "trace:1: input_length is not a whole number" in simulate(rows[1], code=1)


def test_what_is_no_trace_or_no_fleet_is_refused(simulate):
    assert "holds no requests" in simulate("", code=1)
    assert "TIMESTAMP,ContextTokens" in simulate(b"\x1f\x8b\x08\x00binary", code=1)
    assert "spans" in simulate(csv([*ROWS, ("2031-01-01 00:00:00", 1, 1)]), code=1)
    assert '"skipped_rows": 1' in simulate(csv([*ROWS, ("0001-01-01 00:00:00", 1, 1)]), "-o", "json")
    for fleet in ("0", "1001", "4x", "2xnan", ""):
        assert "--replicas" in simulate(csv(), "--replicas", fleet, code=2)


def test_a_public_trace_shows_what_routing_by_prefix_is_worth(env):
    flags = ["--trace", shared("traces/mooncake_synthetic.jsonl"), "--speed", "2", "--replicas", "4x1.5,4x0.75"]
    table = run("simulate", *flags, "--strategy", "prefixaware", "--strategy", "roundrobin", env=env)
    rows = {line.split()[0]: line.split()[1:3] for line in table.splitlines()[3:]}
    hits, first_token = ({name: float(row[i][:-1]) for name, row in rows.items()} for i in (0, 1))
    assert hits["prefixaware"] > 45 > 20 > hits["roundrobin"]
    assert first_token["prefixaware"] < first_token["roundrobin"] / 5


def test_autoscaling_is_priced_beside_a_fixed_fleet(simulate):
    times = [second / 20 for second in range(2400)] + list(range(120, 1200, 5))
    trace = "\n".join(json.dumps({"timestamp": at * 1000, "input_length": 2000, "output_length": 20}) for at in times)
    variants = ["--variant", "small,price=1,min=0,max=2", "--variant", "large,price=4,speed=2,min=0"]
    scaled, fixed = json.loads(simulate(trace, *variants, "--start-time", "10s", "-o", "json"))["fleets"]
    assert "2 small" in fixed["fleet"]
    assert scaled["cost"] < fixed["cost"] * 0.7
    assert 0.5 < scaled["within_target"] < fixed["within_target"]
    assert "--variant" in simulate(trace, "--variant", "a,price=free", code=2)


def test_splitting_is_compared_with_not_splitting_on_the_same_replicas(simulate):
    rows = [(f"2023-11-16 18:{second // 60:02}:{second % 60:02}", 16_000, 100) for second in range(120)] * 2
    flags = ["--replicas", "4", "--prefill-replicas", "3", "--ttft-target", "5s", "--token-gap-target", "20ms"]
    whole, split, _ = json.loads(simulate(csv(rows), *flags, "-o", "json"))["fleets"]
    assert whole["split_share"] == 0 and split["split_share"] > 0.9
    assert split["within_targets"] > 0.95 > whole["within_targets"]
    unsplit = json.loads(simulate(csv(rows), *flags, "--routing-threshold", "16001", "-o", "json"))["fleets"][1]
    assert unsplit["reasons"] == {"under_threshold": 240}
    assert "3 prefill, 1 decode" in simulate(csv(rows), *flags)
    assert "leaves no decoder among 3 replicas" in simulate(csv(), "--replicas", "3", "--prefill-replicas", "3", code=2)
