// Calls the server, asks for the key when it must, and writes each call as a curl command.

const form = document.querySelector("#key");
let key = "";
let asking = null;

export class Call {
  /** `body` is a File, or an object to send as JSON. Empty query values are left out. */
  constructor(path, query = {}, body = null) {
    this.url = new URL(path, document.baseURI);
    for (const [name, value] of Object.entries(query)) {
      if (value !== "" && value != null) this.url.searchParams.set(name, value);
    }
    this.body = body;
  }

  async send(signal) {
    const used = key;
    const response = await this.#fetch(signal);
    if (response.ok) return response;
    const answer = await response.json().catch(() => ({}));
    if (response.status === 401 || response.status === 403) {
      if (key === used) await askForKey(response.status === 403);
      return this.send(signal);
    }
    throw new Error(answer.error ?? `The server answered with status ${response.status}.`);
  }

  async json(signal) {
    return (await this.send(signal)).json();
  }

  /** The objects of a stream of server-sent events. */
  async *events(signal) {
    const reader = (await this.send(signal)).body.pipeThrough(new TextDecoderStream()).getReader();
    let pending = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const events = (pending + chunk.value).split("\n\n");
      pending = events.pop();
      for (const event of events) {
        const data = JSON.parse(event.slice(event.indexOf("data:") + "data:".length));
        if (data.error) throw new Error(data.error);
        yield data;
      }
    }
  }

  /** The key itself never appears. */
  curl() {
    const words = ["curl", quote(this.url.href)];
    if (key) words.push('-H "Authorization: Bearer $REGARD_API_KEY"');
    if (this.body instanceof File) words.push("--data-binary", quote(`@./${this.body.name}`));
    else words.push("-d", quote(JSON.stringify(this.body)));
    if (this.url.searchParams.get("format") === "png") words.push("-o map.png");
    return words.join(" ");
  }

  async #fetch(signal) {
    // A header carries bytes, which the server compares with the key's UTF-8.
    const token = String.fromCharCode(...new TextEncoder().encode(key));
    const headers = key ? { Authorization: `Bearer ${token}` } : {};
    const body = this.body instanceof File ? this.body : this.body && JSON.stringify(this.body);
    if (typeof body === "string") headers["Content-Type"] = "application/json";
    try {
      return await fetch(this.url, { method: body ? "POST" : "GET", headers, body, signal });
    } catch (error) {
      throw signal?.aborted ? error : new Error("The server cannot be reached.");
    }
  }
}

/** Runs one task at a time for a part of the page: a new one cancels the last. */
export class Latest {
  #controller = null;

  constructor(region, errorLine) {
    Object.assign(this, { region, errorLine });
  }

  async run(task) {
    this.#controller?.abort();
    const { signal } = (this.#controller = new AbortController());
    this.errorLine.textContent = "";
    this.region.ariaBusy = "true";
    try {
      await task(signal);
    } catch (error) {
      if (!signal.aborted) this.errorLine.textContent = error.message;
    }
    if (!signal.aborted) this.region.ariaBusy = "false";
  }
}

function quote(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

function askForKey(wasWrong) {
  asking ??= new Promise((resolve) => {
    const reason = wasWrong ? "That key is wrong. Try another." : "This server needs a key.";
    document.querySelector("#key-reason").textContent = reason;
    form.hidden = false;
    form.key.focus();
    form.onsubmit = (event) => {
      event.preventDefault();
      [key, asking, form.hidden] = [form.key.value.trim(), null, true];
      form.reset();
      resolve();
    };
  });
  return asking;
}
