// The row of recent parts, the newest first.

import { get, pause } from "../api.js";
import { byId, element } from "../dom.js";
import { clock, reasons, word, wordFor } from "../words.js";
import { openRecord } from "./record.js";

const MOST_PARTS = 24;
const RETRY_MS = 3000;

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
  /** Those that came before the first one that the page saw itself go behind it. */
  function addEarlier(records) {
    list.append(...records.slice(records.findLastIndex(isListed) + 1).map(tile));
    trim();
  }

  link.on("result", (record) => {
    if (!isListed(record) && !record.challenge) list.prepend(tile(record));
    trim();
  });
  link.on("state", async (state) => {
    const own = ++connection;
    list.replaceChildren();
    while (state === "live" && own === connection && list.children.length < MOST_PARTS) {
      const page = await get("api/parts", { limit: MOST_PARTS }).catch(() => null);
      if (own === connection && page?.complete) return addEarlier(page.parts);
      await pause(RETRY_MS);
    }
  });
}

function tile(record) {
  const title = word("line.recent_part", { part: record.part, time: clock(record.time), reasons: reasons(record) });
  const onclick = () => openRecord(record);
  const button = element(
    "button",
    { type: "button", "data-verdict": record.verdict, title, onclick },
    element("b", {}, wordFor("verdicts", record.verdict)),
    element("span", {}, element("bdi", { dir: "ltr" }, record.part)),
  );
  return element("li", { "data-id": record.id }, button);
}
