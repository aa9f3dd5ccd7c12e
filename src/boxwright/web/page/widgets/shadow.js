// How often the shadow, a second job that decides nothing, disagrees with the job in use.

import { byId, setText } from "../dom.js";
import { count, failure, jobName, share, word } from "../words.js";

export function showShadow(link) {
  link.on("status", ({ sections: { shadow } }) => {
    byId("shadow").hidden = !shadow;
    if (!shadow) return;
    setText(byId("shadow-job"), word("shadow.job", { job: jobName(shadow.job) }));
    setText(byId("shadow-rate"), rateOf(shadow));
    setText(byId("shadow-counts"), countsOf(shadow));
    const lead = word(shadow.state === "failed" ? "shadow.has_failed" : "shadow.failed_earlier");
    setText(byId("shadow-problem"), shadow.problem ? failure(lead, shadow.problem) : "");
  });
}

function rateOf({ state, compared, disagreed }) {
  if (!compared) return word(state === "loading" ? "shadow.loading" : "shadow.none_compared");
  const figures = { disagreed: count(disagreed), compared: count(compared), share: share(disagreed / compared) };
  return word("shadow.rate", figures);
}

function countsOf(shadow) {
  const names = ["would_pass", "would_fail", "errors", "shed"];
  return word("shadow.counts", Object.fromEntries(names.map((name) => [name, count(shadow[name])])));
}
