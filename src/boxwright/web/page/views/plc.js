// The PLC view: the live signals of each link, and their recent changes.

import { byId, element, onlyOnChange } from "../dom.js";
import { clock, word, wordFor } from "../words.js";
import { isOnScreen } from "../widgets/tabs.js";

const MOST_CHANGES = 16;

export function plcView(link) {
  const draw = onlyOnChange(({ links, mqtt }) => {
    byId("plc-view").replaceChildren(...links.map(linkCard), ...(mqtt ? [mqttCard(mqtt)] : []));
  });
  const update = () => link.status.sections.plc && draw(link.status.sections.plc);
  link.on("status", () => isOnScreen("plc") && update());
  const isOffered = (status) => Boolean(status.sections.plc);
  return { name: "plc", label: word("plc.tab"), isOffered, onOpen: update };
}

function linkCard({ protocol, address, client, signals, changes }) {
  const who = client === null ? word("plc.not_connected") : word("plc.connected", { client });
  const notes = [address, who].map((text) => element("small", {}, text));
  const headings = ["common.time", "plc.signal", "plc.became"].map((key) => element("th", {}, word(key)));
  const newestFirst = changes.slice(-MOST_CHANGES).reverse();
  return element(
    "div",
    { class: "card plc-link" },
    element("h2", {}, wordFor("protocols", protocol), notes),
    signalList(signals),
    element(
      "table",
      { class: "changes" },
      element("tr", {}, headings),
      newestFirst.map(changeRow),
    ),
  );
}

function mqttCard(state) {
  return element("div", { class: "card mqtt" }, element("h2", {}, word("protocols.mqtt")), signalList(state));
}

function signalList(signals) {
  const items = Object.entries(signals).map(([name, value]) => {
    const lamp = typeof value === "boolean" && element("i", { class: value ? "lamp on" : "lamp" });
    const parts = [element("dt", {}, signalName(name)), element("dd", {}, inWords(value), lamp)];
    return element("div", { "data-signal": name }, parts);
  });
  return element("dl", { class: "signals" }, items);
}

/** A handshake takes milliseconds, so they are shown. */
function changeRow({ time, signal, value }) {
  const milliseconds = String(new Date(time).getMilliseconds()).padStart(3, "0");
  const cells = [`${clock(time)}.${milliseconds}`, signalName(signal), inWords(value)];
  return element("tr", {}, cells.map((text) => element("td", {}, text)));
}

function signalName(label) {
  return wordFor("signals", label.toLowerCase().replaceAll(" ", "_"), label);
}

function inWords(value) {
  if (typeof value === "boolean") return word(value ? "plc.on" : "plc.off");
  return String(value ?? "") || "–";
}
