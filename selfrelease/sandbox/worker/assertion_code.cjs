// Runs an assertion's JavaScript. The job comes on stdin, and the result is the last line of stdout.
const vm = require("vm");

function compiles(source) {
  try {
    new vm.Script(source);
    return true;
  } catch {
    return false;
  }
}

function bodyOf(source) {
  const expression = `(${source.replace(/[;\s]+$/, "")}\n)`;
  if (compiles(expression)) return `return ${expression}`;
  // Statements on one line, such as `const n = 1; n > 0`, give the value of the last.
  return !source.includes("\n") && compiles(source) ? `return eval(${JSON.stringify(source)})` : source;
}

async function resultOf({ source, output, context }) {
  let check;
  try {
    check = new Function("output", "context", bodyOf(source.trim()));
  } catch (error) {
    return { failure: { kind: "load", message: `it does not compile: ${error}` } };
  }
  try {
    return { output: await check(output, context) };
  } catch (error) {
    return { failure: { kind: "exception", message: String(error), types: [String(error?.name ?? "Error")] } };
  }
}

resultOf(JSON.parse(require("fs").readFileSync(0, "utf8"))).then((result) => {
  process.stdout.write(`\n${JSON.stringify(result)}\n`, () => process.exit(0));
});
