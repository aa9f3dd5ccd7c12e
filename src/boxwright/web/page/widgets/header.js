// The header: the station's name, whether it is ready, the job and its waived guards, and the lot.

import { send } from "../api.js";
import { byId, element, onlyOnChange, setText } from "../dom.js";
import { jobTitle, word, wordFor } from "../words.js";
import { ask, attempt, notify } from "./dialogs.js";

export function showHeader(link) {
  const select = byId("job");
  const offerJobs = onlyOnChange(({ jobs, current }) => {
    const options = jobs.map((job) =>
      element("option", { value: job.number, selected: job.number === current }, jobTitle(job)),
    );
    if (current === null) options.unshift(element("option", { value: "", selected: true }, word("common.none")));
    select.replaceChildren(...options);
  });
  const showUnguarded = onlyOnChange((words) => {
    byId("unguarded").hidden = words.length === 0;
    const list = words.map((guard) => wordFor("unguarded", guard)).join(", ");
    byId("unguarded").replaceChildren(element("b", {}, word("page.unguarded")), " ", list);
  });

  link.on("status", (status) => {
    document.title = word("page.window_title", { station: status.name });
    setText(byId("station-name"), status.name);
    setText(byId("readiness"), word(status.ready ? "page.ready" : "page.not_ready"));
    byId("readiness").classList.toggle("ready", status.ready);
    offerJobs({ jobs: status.jobs, current: status.job?.number ?? null });
    showUnguarded(status.job?.unguarded ?? []);
    setText(byId("lot"), status.lot ?? word("common.none"));
    select.disabled = byId("lot").disabled = !link.may("operate");
  });
  select.addEventListener("change", () => {
    const job = link.status.jobs.find(({ number }) => String(number) === select.value);
    // The selector shows the job in use, and never one that was only asked for.
    select.value = link.status.job?.number ?? "";
    if (job) changeJob(job);
  });
  byId("lot").addEventListener("click", () => changeLot(link.status.lot));
}

export async function changeJob(job) {
  const warning = element("p", {}, word("page.change_job_warning"));
  if (!(await ask(word("page.change_job_question", { job: jobTitle(job) }), word("page.change_job"), warning))) return;
  const changing = send("PUT", "api/job", { number: job.number });
  if (!(await attempt(word("page.job_not_changed"), changing))) return;
  notify(word("page.job_changed", { job: job.name || job.number }));
}

async function changeLot(current) {
  const input = element("input", { value: current, maxlength: 200, autofocus: true });
  const asking = ask(word("common.lot"), word("page.set_lot"), element("label", {}, word("page.set_lot_help"), input));
  // A barcode scanner then replaces the old lot, instead of adding to it.
  input.select();
  if (await asking) await attempt(word("page.lot_not_set"), send("PUT", "api/lot", { lot: input.value }));
}
