// A list of any length as a table that can be searched. Only the first rows are drawn.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Polled } from "./api";

const PAGE = 100;

export type Columns<Row> = [heading: string, cell: (row: Row) => ComponentChildren][];

export function Problem({ text }: { text?: string }) {
  return text ? (
    <p class="problem" role="alert">
      {text}
    </p>
  ) : null;
}

export function State({ word }: { word: string }) {
  const isBad = /Failed|Error|BackOff|Refused|NotReady|Warning/.test(word);
  const tone = isBad ? "bad" : /Complete|Ready|Downloaded/.test(word) ? "good" : "";
  return <span class={`state ${tone}`}>{word.replace(/^(Deployment|Node)/, "")}</span>;
}

export function Table<Row>({ rows, columns, empty }: { rows: Polled<Row[]>; columns: Columns<Row>; empty: string }) {
  const [search, setSearch] = useState("");
  const [most, setMost] = useState(PAGE);
  const all = rows.value ?? [];
  const holdsSearch = (row: Row) =>
    Object.values(row as object)
      .join(" ")
      .toLowerCase()
      .includes(search.toLowerCase());
  const found = search ? all.filter(holdsSearch) : all;
  return (
    <>
      <Problem text={rows.error} />
      {(all.length > 10 || search) && (
        <input
          type="search"
          placeholder={`Search ${all.length} rows`}
          value={search}
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
      )}
      {rows.value?.length === 0 && <p class="quiet">{empty}</p>}
      {all.length > 0 && (
        <div class="scroll">
          <table>
            <thead>
              <tr>
                {columns.map(([heading]) => (
                  <th>{heading}</th>
                ))}
              </tr>
            </thead>
            <tbody>
              {found.slice(0, most).map((row) => (
                <tr>
                  {columns.map(([, cell]) => (
                    <td>{cell(row)}</td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      )}
      {found.length > most && <button onClick={() => setMost(most + PAGE)}>Show more of {found.length}</button>}
    </>
  );
}
