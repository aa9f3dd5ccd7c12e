// The image that the draft is drawn on: a kept part's, a reference part's or a camera's.

import { get, inWords, pause } from "../api.js";
import { oneAtATime } from "./session.js";

// Each live image costs the station a run of its detector.
const LIVE_GAP_MS = 1000;
const MOST_PARTS = 1000;

export class Scenes {
  /** The image with its detections, as the station judges it under the draft. */
  current = null;
  /** What was asked for: { part, image } or { camera }. */
  source = null;
  problem = null;
  /** The parts that the arrows step through. */
  parts = [];
  /** Whether a camera's image keeps being replaced. */
  isLive = false;
  #session;
  #onChange;
  #job = null;
  #loaded = null;
  #isFollowing = false;

  /** `onChange` is told whether it is another image now, and `isWatched` says if anyone sees it. */
  constructor(session, onChange, isWatched) {
    this.#session = session;
    this.#onChange = onChange;
    this.isWatched = isWatched;
    session.on("draft", () => this.refresh());
  }

  /** Whether the image on the screen is not yet the one that was asked for. */
  get isBehind() {
    return this.problem === null && this.#loaded !== this.source;
  }

  /** The kept parts, the newest first, and then the reference parts. */
  async listParts() {
    return (await get(this.#session.path("draft/parts"), { limit: MOST_PARTS })).parts;
  }

  showPart(part, image = 0, parts = this.parts) {
    Object.assign(this, { source: { part, image }, parts, isLive: false, problem: null });
    this.#onChange(true);
    return this.refresh();
  }

  showCamera(camera) {
    Object.assign(this, { source: { camera }, isLive: true, problem: null });
    this.#onChange(true);
    this.#follow();
  }

  /** Keep the camera's image that is on the screen, to work on it. */
  hold() {
    if (!this.isLive || this.#loaded !== this.source) return;
    this.isLive = false;
    this.#onChange(false);
  }

  /** Load what was asked for, or else judge the image on the screen under the draft as it is now. */
  refresh = oneAtATime(async () => {
    if (this.#session.draft === null) return;
    try {
      if (this.#job !== this.#session.number) await this.#begin();
      await (this.#loaded === this.source && !this.isLive ? this.#judgeAgain() : this.#load());
    } catch (error) {
      Object.assign(this, { current: null, problem: inWords(error) });
      this.#loaded = null;
      this.#onChange(true);
      this.#session.refreshPreview(); // That opens a draft anew, if this one is gone.
    }
  });

  /** Start on the latest part that failed, since a false alarm is the usual reason to come here. */
  async #begin() {
    const { number } = this.#session;
    this.parts = await this.listParts();
    this.#job = number;
    const part = this.parts.find(({ verdict }) => verdict === "FAIL") ?? this.parts[0];
    Object.assign(this, { source: part ? { part, image: 0 } : { camera: null }, isLive: false });
  }

  async #load() {
    const { source } = this;
    const query = source.part ? { part: source.part.id, image: source.image } : source;
    const scene = await get(this.#session.path("draft/image"), query);
    const wasHeld = this.#loaded === source && !this.isLive;
    if (source !== this.source || wasHeld) return;
    this.current = { ...scene, url: `data:image/jpeg;base64,${scene.jpeg}` };
    [this.#loaded, this.problem] = [source, null];
    this.#onChange(true);
  }

  async #judgeAgain() {
    const { id, url } = this.current;
    try {
      const path = this.#session.path(`draft/images/${encodeURIComponent(id)}`);
      this.current = { ...(await get(path, { jpeg: false })), url };
      this.#onChange(false);
    } catch (error) {
      if (error.reason !== "not_found") throw error;
      this.#loaded = null; // It was an image of the draft before this one.
      await this.#load();
    }
  }

  async #follow() {
    if (this.#isFollowing) return;
    this.#isFollowing = true;
    while (this.isLive && this.isWatched()) {
      await this.refresh();
      await pause(LIVE_GAP_MS);
    }
    this.#isFollowing = false;
    this.hold();
  }
}
