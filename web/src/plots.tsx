// The live plots of one endpoint, or of all.
import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import type { Measure, Rates } from "./traffic";

type Lines = [label: string, measure: Measure][];

const PLOTS: [title: string, lines: Lines][] = [
  [
    "Requests a second",
    [
      ["all", "requests"],
      ["errors", "errors"],
    ],
  ],
  ["Time to first token, ms", [["mean", "firstTokenMs"]]],
  [
    "Queue",
    [
      ["running", "inFlight"],
      ["waiting", "waiting"],
    ],
  ],
  ["Cache hits, %", [["of prompt tokens", "cachedPercent"]]],
  ["Replicas", [["ready", "replicas"]]],
];
const HEIGHT = 140;
const LEAST_SECONDS = 30;

const colour = (name: string) => () => getComputedStyle(document.body).getPropertyValue(name);

function drawMarks(plot: uPlot, times: number[]): void {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.strokeStyle = colour("--quiet")();
  ctx.setLineDash([4, 4]);
  ctx.beginPath();
  for (const x of times.map((time) => plot.valToPos(time, "x", true)).filter((x) => x >= bbox.left)) {
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x, bbox.top + bbox.height);
  }
  ctx.stroke();
  ctx.restore();
}

function optionsFor(lines: Lines, marks: () => number[]): uPlot.Options {
  const axis = { stroke: colour("--quiet"), grid: { stroke: colour("--line"), width: 1 }, ticks: { show: false } };
  const clock = (time: number) => new Date(time * 1000).toTimeString().slice(0, 8);
  const series = lines.map(([label, measure], index): uPlot.Series => ({
    label,
    stroke: colour(index === 0 ? "--accent" : "--bad"),
    width: 2,
    paths: measure === "replicas" ? uPlot.paths.stepped?.({ align: 1 }) : undefined,
    points: { size: 4 },
    value: (plot, value, line) => (value ?? plot.data[line]?.at(-1))?.toFixed(1) ?? "–",
  }));
  return {
    width: 0,
    height: HEIGHT,
    series: [{}, ...series],
    axes: [
      { ...axis, size: 24, space: 90, values: (_, times) => times.map(clock) },
      { ...axis, size: 44 },
    ],
    scales: {
      x: { range: (_, first, last) => [Math.min(first, last - LEAST_SECONDS), last] },
      y: { range: (_plot, _least, most) => [0, Math.max(most * 1.1, 1)] },
    },
    cursor: { drag: { x: false }, y: false },
    hooks: { draw: [(plot) => drawMarks(plot, marks())] },
  };
}

function Plot({ title, lines, history, marks }: { title: string; lines: Lines; history: Rates[]; marks: number[] }) {
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>();
  const latestMarks = useRef(marks);
  latestMarks.current = marks;
  useEffect(() => {
    const element = frame.current;
    if (!element) return;
    const made = (plot.current = new uPlot(
      optionsFor(lines, () => latestMarks.current),
      [],
      element,
    ));
    const resizing = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    resizing.observe(element);
    return () => {
      resizing.disconnect();
      made.destroy();
    };
  }, []);
  useEffect(() => {
    plot.current?.setData([
      history.map(({ time }) => time),
      ...lines.map(([, measure]) => history.map((rates) => rates[measure])),
    ]);
  }, [history]);
  return (
    <figure>
      <figcaption>{title}</figcaption>
      <div ref={frame} />
    </figure>
  );
}

// `marks` are the times of scaling decisions.
export function Plots({ history = [], marks }: { history?: Rates[]; marks: number[] }) {
  return (
    <section class="plots">
      {PLOTS.map(([title, lines]) => (
        <Plot title={title} lines={lines} history={history} marks={marks} />
      ))}
    </section>
  );
}
