// The frame around the pages, which the address's fragment chooses among.
import { render } from "preact";
import { useEffect, useState } from "preact/hooks";
import { takeAdminToken } from "./api";
import { Endpoint, Endpoints } from "./endpoints";
import { Events, Instances, Keys, Variants, Weights } from "./lists";
import { Playground } from "./playground";
import { Problem } from "./table";
import { useTraffic } from "./traffic";
import "./style.css";

const PAGES = Object.entries({ Endpoints, Weights, Variants, Instances, Keys, Events, Playground });

function readPlace(): string[] {
  takeAdminToken();
  return location.hash.split("/").slice(1);
}

function Console() {
  const [[page, ...rest], setPlace] = useState(readPlace);
  useEffect(() => addEventListener("hashchange", () => setPlace(readPlace())), []);
  const traffic = useTraffic();
  const [current, Page] = PAGES.find(([name]) => name.toLowerCase() === page) ?? ["Endpoints", Endpoints];
  return (
    <>
      <header>
        <h1>Davit</h1>
        <nav>
          {PAGES.map(([name]) => (
            <a href={`#/${name.toLowerCase()}`} aria-current={name === current && "page"}>
              {name}
            </a>
          ))}
        </nav>
      </header>
      <Problem text={traffic.error} />
      <main class={traffic.error && "stale"}>
        {rest.length > 0 ? <Endpoint name={rest.join("/")} traffic={traffic} /> : <Page traffic={traffic} />}
      </main>
    </>
  );
}

render(<Console />, document.body);
