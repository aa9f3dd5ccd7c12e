// How much of what the station can hold the line is using, and how near parts come to the deadline.

import { byId, setText } from "../dom.js";
import { count, word } from "../words.js";

// Past this share of the rate or of the deadline, little is left for a slow moment.
const TIGHT = 0.8;

export function showHeadroom(link) {
  link.on("status", ({ sections: { headroom } }) => {
    byId("headroom").hidden = !headroom;
    if (!headroom) return;
    showRate(headroom);
    const times = { worst: whole(headroom.worst_ms), deadline: whole(headroom.deadline_ms) };
    setText(byId("headroom-time"), word("headroom.slowest", times));
    byId("headroom-time").classList.toggle("tight", headroom.worst_ms > TIGHT * headroom.deadline_ms);
  });
}

function showRate({ parts_per_minute: rate, can_hold: most, can_hold_all_bad: mostIfBad }) {
  const isKnown = most !== null;
  const figures = { rate: whole(rate), most: whole(most), bad: whole(mostIfBad) };
  setText(byId("headroom-rate"), isKnown ? word("headroom.rate_of", figures) : word("headroom.rate", figures));
  setText(byId("headroom-disk"), mostIfBad < most ? word("headroom.all_bad", figures) : "");
  byId("headroom-disk").classList.toggle("tight", rate > mostIfBad);
  const bar = byId("headroom-bar");
  bar.hidden = !isKnown;
  bar.classList.toggle("tight", rate > TIGHT * most);
  bar.firstElementChild.style.width = `${Math.min(100 * rate / most, 100)}%`;
}

function whole(number) {
  return count(Math.round(number));
}
