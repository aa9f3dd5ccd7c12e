// The alarms that stand, each with what to do about it.

import { send } from "../api.js";
import { byId, element, onlyOnChange } from "../dom.js";
import { clock, sentence } from "../words.js";
import { attempt } from "./dialogs.js";

export function showAlarms(link) {
  const draw = onlyOnChange(({ alarms, mayReset }) => {
    byId("alarms").replaceChildren(...alarms.map((alarm) => row(alarm, mayReset)));
  });
  link.on("status", ({ alarms }) => draw({ alarms, mayReset: link.may("operate") }));
}

function row(alarm, mayReset) {
  const onclick = () => attempt("The alarms were not reset", send("POST", "api/reset"));
  return element(
    "div",
    { class: alarm.stops_line ? "alarm stops-line" : "alarm", "data-code": alarm.code },
    element(
      "div",
      {},
      element("strong", {}, alarm.message),
      element("p", {}, alarm.stops_line && "No parts are taken. ", sentence(alarm.cure)),
    ),
    element("time", {}, `since ${clock(alarm.since, { seconds: false })}`),
    alarm.needs_reset && element("button", { onclick, disabled: !mayReset }, "Reset alarms"),
  );
}
