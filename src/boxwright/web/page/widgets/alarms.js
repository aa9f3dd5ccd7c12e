// The alarms that stand, each with what to do about it.

import { send } from "../api.js";
import { byId, element, onlyOnChange, setText, withCode } from "../dom.js";
import { alarmTitle, clock, sentence, word } from "../words.js";
import { attempt } from "./dialogs.js";

export function showAlarms(link) {
  const list = byId("alarms");
  const draw = onlyOnChange(({ alarms, mayReset }) => {
    list.replaceChildren(...alarms.map((alarm) => row(alarm, mayReset)));
  });
  link.on("status", ({ alarms }) => {
    // A message can change with every part. A new row each time would swallow a tap on its button.
    const withoutMessages = alarms.map(({ message, ...rest }) => rest);
    draw({ alarms: withoutMessages, mayReset: link.may("operate") });
    list.querySelectorAll(".message").forEach((node, index) => setText(node, sentence(alarms[index].message)));
  });
}

function row(alarm, mayReset) {
  const onclick = () => attempt(word("page.faults_not_reset"), send("POST", "api/reset"));
  const title = alarmTitle(alarm);
  // The station's own message has the details. It stands in for a title that the table lacks.
  const message = element("span", { class: "message" });
  const advice = [alarm.stops_line && `${word("page.stops_line")} `, ...withCode(sentence(alarm.cure))];
  return element(
    "div",
    { class: alarm.stops_line ? "alarm stops-line" : "alarm", "data-code": alarm.code },
    element("div", {}, element("strong", {}, title ?? message), element("p", {}, title && [message, " "], advice)),
    element("time", {}, word("times.since", { time: clock(alarm.since, { seconds: false }) })),
    alarm.code.startsWith("recipe_edited") && element("button", { onclick: () => (location.hash = "editor") }, word("editor.show_edited")),
    alarm.needs_reset && element("button", { onclick, disabled: !mayReset }, word("page.reset_faults")),
  );
}
