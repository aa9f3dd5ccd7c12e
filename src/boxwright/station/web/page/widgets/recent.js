// The row of recent parts, the newest first.

import { get } from "../api.js";
import { byId, element } from "../dom.js";
import { clock, reasons } from "../words.js";
import { openRecord } from "./record.js";

const MOST_PARTS = 24;

export function showRecent(link) {
  const list = byId("recent");
  // Answers that were asked for on an earlier connection are dropped.
  let connection = 0;

  function isListed(record) {
    return [...list.children].some((item) => item.dataset.id === record.id);
  }
  function trim() {
    while (list.children.length > MOST_PARTS) list.lastChild.remove();
  }

  link.on("result", (record) => {
    if (!isListed(record)) list.prepend(tile(record));
    trim();
  });
  link.on("state", async (state) => {
    const own = ++connection;
    list.replaceChildren();
    if (state !== "live") return;
    const page = await get("api/parts", { limit: MOST_PARTS }).catch(() => null);
    if (own !== connection || !page?.complete) return;
    // Those that came before the first one that the page saw itself go behind it.
    const earlier = page.parts.slice(page.parts.findLastIndex(isListed) + 1);
    list.append(...earlier.map(tile));
    trim();
  });
}

function tile(record) {
  const title = `${record.part} at ${clock(record.time)}. ${reasons(record)}`;
  const onclick = () => openRecord(record);
  const button = element(
    "button",
    { type: "button", "data-verdict": record.verdict, title, onclick },
    element("b", {}, record.verdict),
    element("span", {}, element("bdi", { dir: "ltr" }, record.part)),
  );
  return element("li", { "data-id": record.id }, button);
}
