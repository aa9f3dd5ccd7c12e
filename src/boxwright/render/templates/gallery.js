"use strict";
// Boxes and grids are SVG over each picture, in the image's own pixels. Users' text only ever
// goes in through textContent.
const data = JSON.parse(document.getElementById("gallery-data").textContent);
const byId = (id) => document.getElementById(id);
let activeTag = null;

function svg(parent, name, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  parent?.append(node);
  return node;
}

function drawGrid(picture, image, boxes) {
  const stride = Number(byId("stride").value);
  const step = image.grid.scale.map((scale) => stride / scale);
  const origin = image.grid.offset.map((offset, axis) => -offset / image.grid.scale[axis]);
  const [width, height] = image.size;
  let path = "";
  for (let x = origin[0] % step[0]; x < width; x += step[0]) path += `M${x} 0V${height}`;
  for (let y = origin[1] % step[1]; y < height; y += step[1]) path += `M0 ${y}H${width}`;
  svg(picture, "path", { d: path, class: "grid" });
  for (const box of boxes) {
    const [x, y] = [0, 1].map((axis) => {
      const inside = (value) => Math.min(Math.max(value, 0), image.size[axis]);
      const centre = (inside(box.xyxy[axis]) + inside(box.xyxy[axis + 2])) / 2;
      return origin[axis] + Math.floor((centre - origin[axis]) / step[axis] + 1e-9) * step[axis];
    });
    const fill = data.classes[box.class].color;
    svg(picture, "rect", { x, y, width: step[0], height: step[1], fill, class: "cell" });
  }
}

function drawBox(picture, image, box, withLabel) {
  const [x1, y1, x2, y2] = box.xyxy;
  const { name, color } = data.classes[box.class];
  const faint = activeTag && image.boxes.some((other) => other.tags?.includes(activeTag)) &&
    !box.tags?.includes(activeTag);
  const group = svg(picture, "g", { class: `box ${box.style ?? ""} ${faint ? "faint" : ""}` });
  if (box.corners) svg(group, "polygon", { points: box.corners.join(" "), stroke: color });
  else svg(group, "rect", { x: x1, y: y1, width: x2 - x1, height: y2 - y1, stroke: color });
  if (!withLabel) return;
  const below = box.style === "dashed" && y2 < 0.97 * image.size[1];
  const size = Math.max(...image.size) / 52;
  const y = y1 > 1.4 * size && !below ? y1 - 0.4 * size : y2 + 1.1 * size;
  const atRight = x1 > 0.8 * image.size[0];
  const text = svg(group, "text", {
    x: atRight ? x2 : x1, y, "font-size": size, stroke: color, "stroke-width": size / 3,
    "text-anchor": atRight ? "end" : "start",
  });
  text.textContent = box.note ? `${name} ${box.note}` : name;
}

function figureOf(image, large) {
  const [width, height] = image.size;
  const picture = svg(null, "svg", { viewBox: `0 0 ${width} ${height}`, role: "img" });
  if (image.src) svg(picture, "image", { href: image.src, width, height, preserveAspectRatio: "none" });
  const wanted = byId("class").value;
  const boxes = image.boxes.filter((box) => wanted === "" || String(box.class) === wanted);
  if (byId("show-grid").checked) drawGrid(picture, image, boxes);
  if (byId("show-boxes").checked) for (const box of boxes) drawBox(picture, image, box, large);

  const count = image.count === 1 ? "1 box" : `${image.count} boxes`;
  const state = image.state ?? (!image.labelled ? "unlabelled" : image.count ? count : "good part");
  const cut = image.count > image.boxes.length ? `, ${image.boxes.length} drawn` : "";
  const caption = document.createElement("figcaption");
  const name = large ? image.name : `${image.clip} · ${image.name.split("/").pop()}`;
  caption.textContent = `${name} · ${state}${cut}${image.src ? "" : " · cannot be decoded"}`;
  const figure = document.createElement("figure");
  figure.append(picture, caption);
  return figure;
}

function openImage(image) {
  byId("viewer").querySelector("div").replaceChildren(figureOf(image, true));
  byId("viewer").showModal();
}

function passes(image) {
  const clip = byId("clip").value, wanted = byId("class").value;
  if (clip !== "" && image.clip !== clip) return false;
  if (activeTag && !image.tags.includes(activeTag)) return false;
  if (wanted === "none") return image.count === 0;
  return wanted === "" || image.boxes.some((box) => String(box.class) === wanted);
}

function refresh() {
  const images = data.images.filter(passes);
  byId("pictures").replaceChildren(...images.map((image) => {
    const figure = figureOf(image, false);
    figure.tabIndex = 0;
    figure.onclick = () => openImage(image);
    figure.onkeyup = (event) => event.key === "Enter" && openImage(image);
    return figure;
  }));
  const sample = data.images.length < data.total
    ? `, a sample of the project's ${data.total.toLocaleString("en")}` : "";
  byId("shown").textContent = `${images.length} of ${data.images.length} images${sample}`;
}

function showTag(tag, title) {
  activeTag = tag;
  byId("tag").hidden = !tag;
  byId("tag").textContent = `${title} ✕`;
  byId("clip").value = byId("class").value = "";
  refresh();
}

for (const clip of new Set(data.images.map((image) => image.clip))) byId("clip").add(new Option(clip, clip));
for (const [id, { name }] of Object.entries(data.classes)) byId("class").add(new Option(name, id));
for (const stride of data.strides) byId("stride").add(new Option(stride, stride));
for (const control of document.querySelectorAll(".controls select, .controls input")) {
  control.onchange = () => {
    if (control.id === "stride") byId("show-grid").checked = true;
    refresh();
  };
}
for (const link of document.querySelectorAll("a[data-tag]")) {
  link.onclick = (event) => {
    showTag(link.dataset.tag, link.dataset.title);
    const image = data.images.find((entry) => String(entry.id) === link.dataset.open);
    if (!image) return;
    event.preventDefault();
    openImage(image);
  };
}
byId("tag").onclick = () => showTag(null, "");
byId("viewer").onclick = (event) => event.target === byId("viewer") && byId("viewer").close();
refresh();
