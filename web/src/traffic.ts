// Turns the gateways' running totals into rates, and keeps those of the last ten minutes.
import { useMemo, useRef } from "preact/hooks";
import { POLL_MS, usePolled } from "./api";

type Counts = Partial<Record<string, number>>;
interface Reading {
  gateways: string;
  endpoints: Record<string, Counts>;
  keys: Record<string, Counts>;
}

export interface RoleRates {
  requests: number;
  inFlight: number;
  waiting: number;
  replicas: number;
}

// For a split model, those of its decoders.
export interface Rates extends RoleRates {
  // In seconds since 1970.
  time: number;
  errors: number;
  // Null while nothing was answered.
  firstTokenMs: number | null;
  cachedPercent: number | null;
  prefill?: RoleRates;
}

export type Measure = Exclude<keyof Rates, "prefill">;

export interface Traffic {
  // By endpoint. The empty name is their sum.
  history: Map<string, Rates[]>;
  keys: Reading["keys"];
  error?: string;
}

const KEPT = 600_000 / POLL_MS;

function withSum(endpoints: Reading["endpoints"]): Reading["endpoints"] {
  const sum: Counts = {};
  for (const counts of Object.values(endpoints)) {
    for (const [name, count = 0] of Object.entries(counts)) sum[name] = (sum[name] ?? 0) + count;
  }
  return { ...endpoints, "": sum };
}

function ratesOf(now: Counts, before: Counts, time: number, seconds: number): Rates {
  const gain = (name: string) => Math.max((now[name] ?? 0) - (before[name] ?? 0), 0);
  const ratio = (part: string, whole: string, scale: number) =>
    gain(whole) ? (scale * gain(part)) / gain(whole) : null;
  const prefill = {
    requests: gain("prefillRequests") / seconds,
    inFlight: now.prefillInFlight ?? 0,
    waiting: now.prefillWaiting ?? 0,
    replicas: now.prefillReplicas ?? 0,
  };
  return {
    time,
    prefill: "prefillReplicas" in now ? prefill : undefined,
    requests: gain("requests") / seconds,
    errors: gain("errors") / seconds,
    firstTokenMs: ratio("firstTokenMicroseconds", "answers", 1e-3),
    cachedPercent: ratio("cachedTokens", "cacheQueriedTokens", 100),
    inFlight: now.inFlight ?? 0,
    waiting: now.waiting ?? 0,
    replicas: now.replicas ?? 0,
  };
}

export function useTraffic(): Traffic {
  const { value, error } = usePolled<Reading>("traffic");
  const last = useRef<{ reading: Reading; time: number }>();
  const kept = useRef(new Map<string, Rates[]>());
  const history = useMemo(() => {
    if (!value) return kept.current;
    const time = Date.now() / 1000;
    const reading = { ...value, endpoints: withSum(value.endpoints) };
    const earlier = last.current;
    last.current = { reading, time };
    if (earlier?.reading.gateways !== reading.gateways) return kept.current;
    const entries = Object.entries(reading.endpoints).map(([name, counts]): [string, Rates[]] => {
      const rates = ratesOf(counts, earlier.reading.endpoints[name] ?? {}, time, time - earlier.time);
      return [name, [...(kept.current.get(name) ?? []).slice(-KEPT), rates]];
    });
    return (kept.current = new Map(entries));
  }, [value]);
  return { history, keys: value?.keys ?? {}, error };
}
