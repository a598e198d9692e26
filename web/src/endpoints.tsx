// All endpoints, and one with its replicas.
import { keyOf, useList, type Lists } from "./api";
import { EVENT_COLUMNS } from "./lists";
import { Plots } from "./plots";
import { Problem, State, Table, type Columns } from "./table";
import type { Measure, Rates, RoleRates, Traffic } from "./traffic";

const decisionTimes = (events: Lists["events"][] = []): number[] =>
  events
    .filter(({ message }) => /^(prefill |decode )?from \d+ to \d+/.test(message))
    .map(({ time }) => Date.parse(time) / 1000);

export function Endpoints({ traffic }: { traffic: Traffic }) {
  const latest = (measure: Measure, digits: number) => (row: Lists["endpoints"]) =>
    traffic.history.get(keyOf(row))?.at(-1)?.[measure]?.toFixed(digits) ?? "–";
  const columns: Columns<Lists["endpoints"]> = [
    ["Endpoint", (row) => <a href={`#/endpoints/${keyOf(row)}`}>{keyOf(row)}</a>],
    ["State", (row) => <State word={row.state} />],
    ["Ready", (row) => row.roles || `${row.ready}/${row.replicas}`],
    ["Requests/s", latest("requests", 1)],
    ["First token, ms", latest("firstTokenMs", 0)],
    ["Waiting", latest("waiting", 0)],
    ["Model", (row) => row.model],
  ];
  return (
    <>
      <Plots history={traffic.history.get("")} marks={decisionTimes(useList("events").value)} />
      <p class="quiet">Dashed lines mark scaling decisions.</p>
      <Table
        rows={useList("endpoints")}
        columns={columns}
        empty="There is no endpoint yet. `davit run MODEL` makes one."
      />
    </>
  );
}

const REPLICA_COLUMNS: Columns<Lists["replicas"]> = [
  ["Replica", (row) => row.name],
  ["State", (row) => <State word={row.state} />],
  ["Where", (row) => row.node],
  ["Restarts", (row) => row.restarts],
  ["Because", (row) => row.message],
];

const ROLE_COLUMN: Columns<Lists["replicas"]>[number] = ["Role", (row) => row.role];

const ROLE_RATE_COLUMNS: Columns<RoleRates & { role: string }> = [
  ["Role", (row) => row.role],
  ["Serving", (row) => row.replicas],
  ["Requests/s", (row) => row.requests.toFixed(1)],
  ["Running", (row) => row.inFlight],
  ["Waiting", (row) => row.waiting],
];

function Roles({ rates }: { rates?: Rates }) {
  if (!rates?.prefill) return null;
  const value = [
    { ...rates.prefill, role: "prefill" },
    { ...rates, role: "decode" },
  ];
  return (
    <>
      <h3>Roles</h3>
      <Table rows={{ value }} columns={ROLE_RATE_COLUMNS} empty="" />
    </>
  );
}

export function Endpoint({ name, traffic }: { name: string; traffic: Traffic }) {
  const endpoints = useList("endpoints", name);
  const events = useList("events", name);
  const replicas = useList("replicas", name);
  const endpoint = endpoints.value?.[0];
  const columns = endpoint?.roles ? [ROLE_COLUMN, ...REPLICA_COLUMNS] : REPLICA_COLUMNS;
  return (
    <>
      <h2>
        {name} {endpoint && <State word={endpoint.state} />}
      </h2>
      <p class="quiet">{endpoint?.message ?? (endpoints.value && "There is no such endpoint.")}</p>
      {endpoint?.troubles.map((text) => (
        <Problem text={text} />
      ))}
      <Plots history={traffic.history.get(name)} marks={decisionTimes(events.value)} />
      <Roles rates={traffic.history.get(name)?.at(-1)} />
      <h3>Replicas</h3>
      <Table rows={replicas} columns={columns} empty="None is running." />
      <h3>Events</h3>
      <Table rows={events} columns={EVENT_COLUMNS} empty="Nothing has happened lately." />
    </>
  );
}
