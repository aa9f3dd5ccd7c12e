// One part as a row of a table, with a small picture. A tap opens its record.

import { request } from "../api.js";
import { element } from "../dom.js";
import { dateAndClock, jobName, reasons, word } from "../words.js";
import { viewWithDefect } from "./picture.js";
import { badge, openRecord } from "./record.js";

const THUMBNAIL_SIDE = 160;

// Drawing costs the station time, so only rows on the screen get a picture, and one at a time.
const recordOf = new WeakMap();
let loading = Promise.resolve();
const onScreen = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting || !target.isConnected) onScreen.unobserve(target);
    if (isIntersecting) loading = loading.then(() => loadThumbnail(target));
  }
});

export function recordHeadings() {
  const keys = ["history.picture", "history.verdict", "history.part", "common.time", "history.reasons", "common.lot", "common.job"];
  return element("thead", {}, element("tr", {}, keys.map((key) => element("th", {}, word(key)))));
}

export function recordRow(record) {
  const thumbnail = element("div", { class: "thumbnail" });
  recordOf.set(thumbnail, record);
  onScreen.observe(thumbnail);
  const cells = [
    thumbnail,
    badge(record.verdict),
    element("button", { type: "button" }, record.part),
    dateAndClock(record.time),
    element("p", { class: "reasons" }, reasons(record)),
    String(record.tags.lot ?? ""),
    jobName(record.tags.job),
  ];
  const onclick = () => openRecord(record);
  return element("tr", { onclick }, cells.map((cell) => element("td", {}, cell)));
}

async function loadThumbnail(place) {
  if (!place.isConnected) return;
  const record = recordOf.get(place);
  const query = { view: viewWithDefect(record), side: THUMBNAIL_SIDE };
  const image = element("img", { alt: word("record.picture", record) });
  try {
    const response = await request(`api/parts/${encodeURIComponent(record.id)}/picture`, { query });
    image.src = URL.createObjectURL(await response.blob());
    await image.decode();
    place.replaceChildren(image);
  } catch {
    // An old part may have no picture. Its record says so when it is opened.
  } finally {
    URL.revokeObjectURL(image.src);
  }
}
