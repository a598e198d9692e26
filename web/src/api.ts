// Calls to the gateway, and the rows that it gives.
import { useEffect, useState } from "preact/hooks";

export interface Named {
  namespace: string;
  name: string;
}
export interface Stated extends Named {
  state: string;
  message: string;
}
export interface Lists {
  endpoints: Stated & { model: string; ready: number; replicas: number; roles: string; troubles: string[] };
  replicas: Stated & { role: string; node: string; restarts: number };
  caches: Named & { source: string; nodes: Record<string, string> };
  nodes: Named & { models: Record<string, { done: number; total: number; message: string }> };
  variants: Named & { model: string; accelerator: string; cost: number; replicas: number; message: string };
  instances: Stated & { type: string; node: string; hasSsh: boolean };
  events: Named & { kind: string; subject: string; type: string; reason: string; message: string; time: string };
}

export const POLL_MS = 2000;

export const keyOf = (row: Named): string => (row.namespace ? `${row.namespace}/${row.name}` : row.name);

// A link's admin token moves out of the address bar, and lasts as long as the tab.
export function takeAdminToken(): void {
  const token = /^#pass=(.*)/.exec(location.hash)?.[1];
  if (token === undefined) return;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", "#/");
}

export async function call(path: string, options: RequestInit = {}): Promise<Response> {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token") ?? ""}` };
  const answer = await fetch(`/console/api/${path}`, { ...options, headers }).catch(() => {
    throw new Error("the gateway cannot be reached; check that Davit, and any port-forward to it, is running");
  });
  if (answer.ok) return answer;
  const body = (await answer.json().catch(() => ({}))) as { error?: { message?: string } };
  throw new Error(body.error?.message ?? `the gateway answered ${answer.status}`);
}

export interface Polled<T> {
  // The last that could be had.
  value?: T;
  error?: string;
}

export function usePolled<T>(path: string): Polled<T> {
  const [polled, setPolled] = useState<Polled<T>>({});
  useEffect(() => {
    let isWanted = true;
    let timer = 0;
    const poll = async () => {
      try {
        const value = (await (await call(path)).json()) as T;
        if (isWanted) setPolled({ value });
      } catch (error) {
        if (isWanted) setPolled(({ value }) => ({ value, error: (error as Error).message }));
      }
      if (isWanted) timer = setTimeout(poll, POLL_MS);
    };
    setPolled({});
    void poll();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [path]);
  return polled;
}

export const useList = <Name extends keyof Lists>(name: Name, of = ""): Polled<Lists[Name][]> =>
  usePolled(of ? `${name}?of=${encodeURIComponent(of)}` : name);
