// The line view: what the operator watches all day.

import { showChallenges } from "../widgets/challenges.js";
import { showControls } from "../widgets/controls.js";
import { showHeadroom } from "../widgets/headroom.js";
import { showRecent } from "../widgets/recent.js";
import { showShadow } from "../widgets/shadow.js";
import { showShift } from "../widgets/shift.js";
import { showVerdict } from "../widgets/verdict.js";
import { word } from "../words.js";

export function lineView(link) {
  showVerdict(link);
  showRecent(link);
  showShift(link);
  showHeadroom(link);
  showShadow(link);
  showControls(link);
  showChallenges(link);
  return { name: "line", label: word("line.tab") };
}
