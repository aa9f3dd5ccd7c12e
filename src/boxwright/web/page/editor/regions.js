// The draft's regions: their list, and the form of the one that is picked.

import { element } from "../dom.js";
import { word, wordFor } from "../words.js";
import { button, chips, hint, textField, toggle } from "./fields.js";

export function regionsTab(bench, link) {
  const entries = bench.entries("regions");
  const row = (entry) => {
    const { mode, classes } = entry.value;
    const details = [wordFor("region_modes", mode), classes.join(", ") || word("editor.all_classes")].join(" · ");
    const text = [element("b", {}, entry.title), element("small", {}, details)];
    return button(text, () => bench.pick(entry), { class: "entry", "data-tone": mode });
  };
  const draw = (shape) => {
    const add = (outline) => {
      // It is for the image that it was drawn on, which may have come since the button was tapped.
      const views = sharesTopWithOthers(bench, link) ? bench.scene.views.slice(0, 1) : [];
      // Either mode hides defects, so that is for a person to choose.
      bench.add("regions", { mode: null, ...outline, classes: [], views });
    };
    return button(wordFor("editor_tools", shape), () => bench.startDrawing(shape, add), { disabled: !bench.scene?.can_draw });
  };
  const others = bench.session.draft.tables.flatMap(({ regions }) => regions).length - entries.length;
  return [
    element("div", { class: "pair" }, draw("box"), draw("polygon")),
    entries.map(row),
    hint(word(entries.length ? "editor.regions_hint" : "editor.no_regions")),
    others > 0 && hint(word("editor.regions_elsewhere", { count: others })),
  ];
}

export function regionForm(bench, link) {
  const region = bench.item.value;
  const mode = (name) => {
    const text = [element("b", {}, wordFor("region_modes", name)), element("small", {}, wordFor("region_meanings", name))];
    return toggle(text, region.mode === name, () => bench.change({ mode: name }), { class: "entry", "data-tone": name });
  };
  const classChoices = [[null, word("editor.all_classes")], ...bench.classNames.map((name) => [name, name])];
  const isChosen = (name) => (name === null ? region.classes.length === 0 : region.classes.includes(name));
  const chooseClass = (name) => {
    const others = region.classes.filter((each) => each !== name);
    bench.change({ classes: name === null ? [] : [...others, ...(isChosen(name) ? [] : [name])] });
  };
  const viewChoices = [[true, word("editor.this_view")], [false, word("editor.every_view")]];
  const chooseViews = (isOwn) => bench.change({ views: isOwn ? bench.scene.views.slice(0, 1) : [] });
  const hasViews = region.views.length > 0;
  const mayChooseViews = bench.item.view === null && (hasViews || sharesTopWithOthers(bench, link) || bench.table.view !== null);
  return [
    region.mode === null && element("p", { class: "problem" }, word("editor.choose_mode")),
    mode("inspect"),
    mode("ignore"),
    bench.classNames.length > 0 && chips(word("editor.for_classes"), classChoices, isChosen, chooseClass),
    mayChooseViews && chips(word("editor.for_views"), viewChoices, (isOwn) => isOwn === hasViews, chooseViews),
    textField(word("editor.name"), region.name, (name) => bench.change({ name: name || undefined })),
    hint(word("editor.reshape_hint")),
  ];
}

/** Whether a region would apply to other cameras' images too, unless it names this one. */
function sharesTopWithOthers(bench, link) {
  const images = Math.max(link.status.cameras.length, bench.scenes.source?.part?.images.length ?? 0);
  return bench.table.view === null && images > 1;
}
