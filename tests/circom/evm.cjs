// Compiles each job's contract with solc, deploys it, and calls verifyProof. Jobs come on stdin as JSON:
// {source, calls, optimize, hardfork}. Each gives {warnings, signature, size, deployGas, verdicts, gas}.
const load = require("module").createRequire(process.argv[2] + "/");
const solc = load("solc");
const { createEVM } = load("@ethereumjs/evm");
const { Common, Mainnet } = load("@ethereumjs/common");

const word = (value) => BigInt(value).toString(16).padStart(64, "0");

async function run({ source, calls, optimize = false, hardfork = "prague" }) {
  const outputSelection = { "*": { "*": ["evm.bytecode.object", "evm.methodIdentifiers"] } };
  const settings = { optimizer: { enabled: optimize }, evmVersion: "shanghai", outputSelection };
  const input = { language: "Solidity", sources: { "Verifier.sol": { content: source } }, settings };
  const output = JSON.parse(solc.compile(JSON.stringify(input)));
  const warnings = (output.errors ?? []).map((error) => error.formattedMessage);
  if (!output.contracts) throw new Error(warnings.join("\n"));
  const { bytecode, methodIdentifiers } = output.contracts["Verifier.sol"].Groth16Verifier.evm;
  const [[signature, selector]] = Object.entries(methodIdentifiers);

  const evm = await createEVM({ common: new Common({ chain: Mainnet, hardfork }) });
  const send = (hex, to) => evm.runCall({ to, data: Buffer.from(hex, "hex"), gasLimit: 16_000_000n });
  const { createdAddress, execResult: deployed } = await send(bytecode.object);
  const [size, deployGas] = [deployed.returnValue.length, Number(deployed.executionGasUsed)];
  const result = { warnings, signature, size, deployGas, verdicts: [], gas: [] };
  for (const call of calls) {
    const [a, b, c, signals] = JSON.parse(`[${call}]`);
    const words = [a, b, c].flat(2);
    if (signature.endsWith("[])")) words.push(32 * words.length + 32, signals.length);
    const { execResult } = await send(selector + [...words, ...signals].map(word).join(""), createdAddress);
    const returned = Buffer.from(execResult.returnValue).toString("hex");
    result.verdicts.push({ [word(0)]: false, [word(1)]: true }[returned] ?? `${execResult.exceptionError?.error}`);
    result.gas.push(Number(execResult.executionGasUsed));
  }
  return result;
}

(async () => {
  const results = [];
  for (const job of JSON.parse(require("fs").readFileSync(0, "utf8"))) results.push(await run(job));
  console.log(JSON.stringify(results));
})();
