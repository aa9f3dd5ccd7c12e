// The operator's page. To add a view, give it a section in index.html and a line in VIEWS.

import { byId, setText } from "./dom.js";
import { Link } from "./link.js";
import { backupView } from "./views/backup.js";
import { editorView } from "./views/editor.js";
import { historyView } from "./views/history.js";
import { lineView } from "./views/line.js";
import { plcView } from "./views/plc.js";
import { reviewView } from "./views/review.js";
import { showAlarms } from "./widgets/alarms.js";
import { closeDialogs } from "./widgets/dialogs.js";
import { showHeader } from "./widgets/header.js";
import { offerSignIn } from "./widgets/sign-in.js";
import { showTabs } from "./widgets/tabs.js";
import { clock, learnJobNames, word } from "./words.js";

// Each is a function of the link that returns { name, label, isOffered?, onOpen? }.
const VIEWS = [lineView, historyView, reviewView, plcView, editorView, backupView];

const link = new Link();
link.on("state", (state) => {
  if (state === "live") return;
  closeDialogs();
  setText(byId("lost-since"), word("page.lost_since", { time: clock(Date.now()) }));
});
link.on("status", (status) => learnJobNames(status.jobs));
showHeader(link);
showAlarms(link);
offerSignIn(link);
showTabs(link, VIEWS.map((view) => view(link)));
link.run();
