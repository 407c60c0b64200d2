// Unpacks the sweeps that Python has put into the page.
//
// A `place` is a list with a position along each of a sweep's dimensions. Every array reads its
// number from a place, whichever of the dimensions it has.

const byId = (id) => document.getElementById(id);
const range = (length) => Array.from({ length }, (_, index) => index);
const unique = (values) => [...new Set(values)];
const byName = (entries) => new Map(entries.map((entry) => [entry.name, entry]));

async function unpackBytes(id) {
  const text = atob(byId(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function unpackText(id) {
  return new TextDecoder().decode(await unpackBytes(id));
}

/** An array of numbers in the form of `packed` in thinning.py. It is unpacked on first use. */
class PackedArray {
  #number = new DataView(new ArrayBuffer(8));

  constructor({ block, width, dims, kept }, sweepDims) {
    this.block = block;
    this.width = width;
    this.dims = dims;
    this.kept = new Map(dims.map((dim, at) => [dim, kept[at] ?? range(sweepDims[dim].size)]));
    this.length = 1;
    this.offsets = []; // for each dimension, what each position adds to a number's index
    for (const dim of [...dims].reverse()) {
      const offsets = [];
      this.kept.get(dim).forEach((position, index) => (offsets[position] = index * this.length));
      this.offsets.unshift(offsets);
      this.length *= this.kept.get(dim).length;
    }
  }

  async load() {
    this.bytes ??= await unpackBytes(`block-${this.block}`);
  }

  at(place) {
    let index = 0;
    for (let at = 0; at < this.dims.length; at++) index += this.offsets[at][place[this.dims[at]]];
    for (let byte = 0; byte < this.width; byte++) {
      this.#number.setUint8(byte, this.bytes[byte * this.length + index]);
    }
    return this.#number.getFloat64(0);
  }
}

/** Give a key its values as numbers, and an id for each that differs even where values repeat. */
function completeKey(key) {
  const seen = new Map();
  key.ids = key.words.map((word) => {
    seen.set(word, (seen.get(word) ?? 0) + 1);
    return seen.get(word) > 1 ? `${word} (${seen.get(word)})` : word;
  });
  key.distinct = seen.size === key.words.length;
  key.positions = new Map(key.ids.map((id, position) => [id, position]));
  key.numbers = key.words.map((word) =>
    key.numeric ? Number(word.replace("inf", "Infinity")) : NaN,
  );
  return key;
}

/** Turn a sweep's entry from catalogue.py into maps by name, and join it to its arrays. */
function openSweep(entry) {
  const withArrays = (variable) => {
    const own = entry.arrays.filter((array) => array.variable === variable.name);
    const parts = own.map((array) => [array.part, new PackedArray(array, entry.dims)]);
    return { ...variable, parts: Object.fromEntries(parts) };
  };
  const dimWithRole = (role) => entry.dims.findIndex((dim) => dim.role === role);
  return {
    ...entry,
    keys: byName(entry.keys.map(completeKey)),
    variables: byName(entry.variables.map(withArrays).filter(({ parts }) => parts.mean)),
    clocks: byName(entry.clocks.map(withArrays).filter(({ parts }) => parts.clock)),
    status: withArrays({ name: "status" }),
    phaseDim: dimWithRole("phase"),
    snapshotDim: dimWithRole("snapshot"),
    seedDim: dimWithRole("seed"),
  };
}

async function loadParts(...variables) {
  const arrays = variables.flatMap((variable) => Object.values(variable?.parts ?? {}));
  await Promise.all(arrays.map((array) => array.load()));
}

const [plotlySource, contentText] = await Promise.all([
  unpackText("plotly"),
  unpackText("content"),
]);
document.head.append(Object.assign(document.createElement("script"), { text: plotlySource }));
const CONTENT = JSON.parse(contentText);
const SWEEPS = CONTENT.sweeps.map(openSweep);
