// The pages that are one table each.
import { keyOf, useList, type Lists } from "./api";
import { State, Table, type Columns } from "./table";
import type { Traffic } from "./traffic";

export function Weights() {
  const caches = useList("caches");
  const reports = new Map(useList("nodes").value?.map((node) => [node.name, node.models]));
  const copyOn = (node: string) => (cache: Lists["caches"]) => {
    const state = cache.nodes[node];
    const report = reports.get(node)?.[keyOf(cache)];
    if (!state) return "–";
    return (
      <>
        <State word={state} />
        {state === "NodeDownloading" && report?.total ? <progress value={report.done} max={report.total} /> : null}
        <div class="quiet">{report?.message}</div>
      </>
    );
  };
  const nodes = [...new Set(caches.value?.flatMap((cache) => Object.keys(cache.nodes)))].sort();
  const columns: Columns<Lists["caches"]> = [
    [
      "Model",
      (row) => (
        <>
          {keyOf(row)}
          <div class="quiet">{row.source}</div>
        </>
      ),
    ],
    ...nodes.map((node): Columns<Lists["caches"]>[number] => [node, copyOn(node)]),
  ];
  return <Table rows={caches} columns={columns} empty="There is no LocalModelCache." />;
}

const VARIANT_COLUMNS: Columns<Lists["variants"]> = [
  ["Variant", keyOf],
  ["Model", (row) => row.model],
  ["Accelerator", (row) => row.accelerator],
  ["Replicas", (row) => row.replicas],
  ["Cost of each", (row) => row.cost.toFixed(2)],
  ["Cost", (row) => (row.cost * row.replicas).toFixed(2)],
  ["Last decision", (row) => row.message],
];

export const Variants = () => (
  <Table rows={useList("variants")} columns={VARIANT_COLUMNS} empty="There is no VariantAutoscaling." />
);

const INSTANCE_COLUMNS: Columns<Lists["instances"]> = [
  ["Instance", keyOf],
  ["Phase", (row) => <State word={row.state} />],
  [
    "SSH",
    (row) =>
      row.hasSsh && (
        <code>
          davit ssh -n {row.namespace} {row.name}
        </code>
      ),
  ],
  ["Type", (row) => row.type],
  ["Node", (row) => row.node],
  ["Because", (row) => row.message],
];

export const Instances = () => (
  <Table rows={useList("instances")} columns={INSTANCE_COLUMNS} empty="There is no Instance." />
);

export function Keys({ traffic }: { traffic: Traffic }) {
  const rows = Object.entries(traffic.keys).map(([name, counts]) => ({ words: name.split(" "), counts }));
  const count = (name: string) => (row: (typeof rows)[number]) => (row.counts[name] ?? 0).toLocaleString();
  const columns: Columns<(typeof rows)[number]> = [
    ["Key", (row) => <code>{row.words[0]}</code>],
    ["Team", (row) => row.words[1]],
    ["Requests", count("requests")],
    ["Tokens", count("tokens")],
    ["Running", count("inFlight")],
  ];
  return (
    <>
      <p class="quiet">Use is counted since each gateway started.</p>
      <Table rows={{ value: rows }} columns={columns} empty="There is no key. `davit keys create` makes one." />
    </>
  );
}

export const EVENT_COLUMNS: Columns<Lists["events"]> = [
  ["Time", (row) => new Date(row.time).toTimeString().slice(0, 8)],
  [
    "Object",
    (row) => (
      <span title={row.kind}>
        {row.namespace}/{row.subject}
      </span>
    ),
  ],
  ["Reason", (row) => <span class={row.type === "Warning" ? "bad" : ""}>{row.reason}</span>],
  ["Message", (row) => row.message],
];

export const Events = () => (
  <Table rows={useList("events")} columns={EVENT_COLUMNS} empty="Nothing has happened lately." />
);
