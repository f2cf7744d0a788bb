// Interactive figures that need no kernel. Each is a <div data-xnn="kind" data-spec="JSON">.
// Names and values are inserted only as text nodes, never as HTML.
(() => {
  const computeSum = (numbers) => numbers.reduce((total, x) => total + x, 0);
  const computeFactorial = (n) => (n > 1 ? n * computeFactorial(n - 1) : 1);
  const findMaxIndex = (numbers) => numbers.indexOf(Math.max(...numbers));
  const findMaxIndexExcept = (numbers, excluded) => findMaxIndex(numbers.map((x, i) => (i === excluded ? -Infinity : x)));
  const countSetBits = (bits) => bits.toString(2).replaceAll("0", "").length;

  // DOM construction

  const createElement = (tag, properties = {}, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  };
  const createSelect = (labels) =>
    createElement("select", { autocomplete: "off" }, ...labels.map((label, i) => new Option(label, i)));
  const createTableRow = (label, number) => createElement("tr", {},
    createElement("td", { style: "text-align:left" }, label),
    createElement("td", { style: "text-align:right;white-space:nowrap" }, number));
  // A browser may restore the inputs of an earlier visit without firing an input event.
  const updateOnPageShow = (update) => addEventListener("pageshow", () => {
    update();
    setTimeout(update);
  });

  // Input parsing. Each parser follows the column's specification, and returns NaN for invalid text.

  const parseNumber = (input, { specification, unitSpellings, maxMagnitude }) => {
    const { decimal: decimalMark, unit, max_without_unit: maxWithoutUnit, whole: isInteger } = specification;
    const unitText = unitSpellings.find((spelling) => input.startsWith(spelling) || input.endsWith(spelling));
    let text = unitText ? input.replace(unitText, "").trim() : input;
    // "1,234" is always ambiguous. So is "15.000", in a column whose values can reach 15000.
    const [, thousands, mark] = text.match(/^[-+]?([1-9]\d{0,2})([.,])\d{3}$/) ?? [];
    const isInRange = 1000 * thousands <= (maxMagnitude ?? Infinity);
    if (mark && (mark === "," || decimalMark === "," || isInteger || isInRange)) return NaN;
    const separator = decimalMark === "," ? "." : ",";
    const groupedPattern = new RegExp(`^[-+]?[1-9]\\d{0,2}([${separator}]\\d{3})+([${decimalMark}]\\d*)?$`);
    if (groupedPattern.test(text)) text = text.replaceAll(separator, "");
    // The text is now unambiguous, so either decimal mark is accepted.
    if (!/^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/.test(text)) return NaN;
    const value = Number(text.replace(",", ".") + (unitText && unit === "%" ? "e-2" : ""));
    return Number.isFinite(value) && (unitText || Math.abs(value) <= (maxWithoutUnit ?? Infinity)) ? value : NaN;
  };

  const parseDate = (input, { specification: { order, zoned: hasZone } }) => {
    const text = input.replace(/^(\d\d?)[-/.](\d\d?)[-/.](\d{4})/, (match, ...groups) => {
      const [first, second, year] = groups.slice(0, 3).map((group) => group.padStart(2, "0"));
      return { dmy: `${year}-${second}-${first}`, mdy: `${year}-${first}-${second}` }[order] ?? match;
    });
    const isoPattern = /^(\d{4}-\d\d-\d\d)(?:[t ](\d\d:\d\d(?::\d\d)?) ?(z|utc|[-+]\d\d:\d\d)?)?$/;
    const [, date, time = "00:00", zone] = text.match(isoPattern) ?? [];
    const offset = /^[-+]/.test(zone) ? zone : "+00:00";
    if ((hasZone && !zone) || (hasZone === false && offset.slice(1) !== "00:00")) return NaN;
    // Date rolls 30 February over into March, so check that the date is unchanged.
    const isValidDate = new Date(`${date}T${time}Z`).toJSON()?.startsWith(date);
    return isValidDate ? new Date(`${date}T${time}${offset}`) / 1000 : NaN;
  };

  const parseDuration = (input) => {
    const [, sign, hours, minutes, seconds = 0] = input.match(/^(-?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$/) ?? [];
    return (sign ? -1 : 1) * (3600 * hours + 60 * minutes + Number(seconds));
  };

  const PARSERS = { number: parseNumber, date: parseDate, duration: parseDuration };

  // Return a number, seconds or a category code; null if the value is missing, and NaN if invalid.
  const parseInput = (column, input) => {
    if (column.levels) return Number(input) > column.levels.length ? null : Number(input);
    const text = input.trim().toLowerCase().replace("−", "-");
    return text === "" ? null : PARSERS[column.scale](text, column);
  };

  // Model evaluation

  const OPERATORS = {
    slope: (x, [zero, one]) => Math.min(1, Math.max(0, (x - zero) / (one - zero))),
    levels: (x, holdsByCode) => holdsByCode[x],
    between: (x, [low, high]) => low < x && x <= high,
    "<=": (x, high) => x <= high,
    ">": (x, low) => x > low,
    "=": (x, value) => x === value,
    present: () => true,
    missing: () => false,
  };
  const computeActivation = (factor, column, value) => {
    const x = value ?? column.imputedValue;
    if (x === null) return factor.activationIfMissing;
    if (column.specialCodes.includes(x) && factor.operator !== "=") return 0;
    return Number(OPERATORS[factor.operator](x, factor.value));
  };

  // Add one rule's Shapley values to `contributions`, as shapley.py does.
  // `products` and `rule.means` are indexed by subset: bit i is set if factor i is included.
  const addShapleyValues = (contributions, rule, products) => {
    const expectations = products.map((product, subset) => product * rule.weight * rule.means.at(-1 - subset));
    const factorCount = rule.factors.length;
    rule.factors.forEach((factor, i) => expectations.forEach((expectation, subset) => {
      if (subset & (1 << i)) return;
      const size = countSetBits(subset);
      const gain = expectations[subset | (1 << i)] - expectation;
      contributions[factor.columnIndex] +=
        gain * computeFactorial(size) * computeFactorial(factorCount - 1 - size) / computeFactorial(factorCount);
    }));
  };

  // Return the scores, contributions[output][column], the change due to clipping, and the active terms.
  const evaluateModel = (spec, values) => {
    const scores = [...spec.baseline];
    const contributions = scores.map(() => values.map(() => 0));
    const terms = spec.rules.map((rule) => {
      const products = [1];
      for (const factor of rule.factors) {
        const activation = computeActivation(factor, spec.columns[factor.columnIndex], values[factor.columnIndex]);
        products.push(...products.map((product) => product * activation));
      }
      addShapleyValues(contributions[rule.output], rule, products);
      scores[rule.output] += rule.weight * products.at(-1);
      return { ...rule, activation: products.at(-1) };
    });
    const minScore = spec.hasFloor ? 0 : -Infinity;
    const scoreOfOne = spec.link === "log" ? 0 : 1;
    const maxScore = spec.hasCeiling ? scoreOfOne : Infinity;
    const clipping = Math.min(maxScore, Math.max(minScore, scores[0])) - scores[0];
    scores[0] += clipping;
    return { scores, contributions, clipping, activeTerms: terms.filter((term) => term.activation > 0) };
  };

  const computeProbabilities = (spec, scores) => {
    const logits = scores.length > 1 ? scores : [0, spec.isScoreOfFirstClass ? -scores[0] : scores[0]];
    const exponentials = logits.map((logit) => Math.exp(logit - Math.max(...logits)));
    return exponentials.map((x) => x / computeSum(exponentials));
  };
  const predictClassIndex = (spec, probabilities) => {
    if (!spec.threshold) return findMaxIndex(probabilities);
    if (probabilities[spec.positiveIndex] >= spec.threshold) return spec.positiveIndex;
    return findMaxIndexExcept(probabilities, spec.positiveIndex);
  };

  // Number formatting, as in score_formatter.py

  const formatPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;
  const formatDecimal = (spec, x, options) => {
    const digits = Math.min(spec.decimals, 20);
    return x.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, ...options });
  };
  const formatContribution = (spec, x) => spec.link === "log"
    ? `${(100 * Math.expm1(x)).toLocaleString("en", { signDisplay: "exceptZero", maximumFractionDigits: 1 })}%`
    : formatDecimal(spec, x, { signDisplay: "exceptZero" });
  const formatScore = (spec, score) => {
    if (spec.classes) return formatContribution(spec, score);
    if (spec.link !== "log") return formatDecimal(spec, score);
    const isLarge = score > 6.9;  // about log(1000)
    return Math.exp(score).toLocaleString("en", isLarge ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 });
  };

  // Widgets

  const getInputHint = (column, value) => {
    if (Number.isNaN(value)) return `Type ${column.expectedInput}.`;
    if (value === null) return column.imputedValue === null ? "" : `This value is ${column.missingText}.`;
    if (!column.usualRange || column.specialCodes.includes(value)) return "";
    const [low, high] = column.usualRange;
    return value < low || value > high ? `The usual range is ${column.usualRangeText}.` : "";
  };

  // `spec` comes from what_if in widgets.py.
  const renderWhatIfForm = (root, spec) => {
    const fields = spec.columns.map((column) => column.levels
      ? createSelect([...column.levels, "(another value)", "(missing)"])
      : createElement("input", { type: "text", autocomplete: "off", spellcheck: false }));
    const hints = fields.map(() => createElement("small", { style: "display:block;font-size:0.9em;color:#b34700" }));
    const labels = fields.map((field, j) => {
      Object.assign(field, { name: spec.columns[j].name, style: "width:100%;box-sizing:border-box;font:inherit" });
      return createElement("label", { style: "font-size:0.9em;overflow-wrap:anywhere" }, field.name, field, hints[j]);
    });
    const exampleSelect = createSelect(spec.examples.map((example) => example.name));
    const resetButton = createElement("button", { type: "button", style: "font:inherit" }, "Reset");
    const predictionOutput = createElement("output", { style: "display:block;font-weight:bold" });
    const changeSummary = createElement("div", { className: "xnn-changes", style: "font-size:0.9em" });
    const contributionTable = createElement("table", { className: "xnn-reasons", style: "width:100%" });
    const termSummary = createElement("summary");
    const termTable = createElement("table", { className: "xnn-terms", style: "width:100%" });

    const formatInput = (j, input) => (spec.columns[j].levels ? fields[j].options[input].text : input.trim() || "missing");
    const createScoreRow = (label, score) => createTableRow(label, formatScore(spec, score));
    const createContributionRow = (label, value) => createTableRow(label, formatContribution(spec, value));
    const createClippingRows = (clipping) =>
      clipping ? [createContributionRow(clipping > 0 ? "floor at zero" : "ceiling at one", clipping)] : [];

    // Show the prediction, and return the index of the output to explain.
    const showPrediction = (scores) => {
      predictionOutput.dataset.scores = JSON.stringify(scores);
      if (!spec.classes) {
        const unit = spec.exposureName ? ` for one unit of ${spec.exposureName}` : "";
        predictionOutput.textContent = `Prediction: ${formatScore(spec, scores[0])}${unit}`;
        return 0;
      }
      const probabilities = computeProbabilities(spec, scores);
      const classIndex = predictClassIndex(spec, probabilities);
      const byClass = spec.classes.map((name, i) => `${formatPercent(probabilities[i])} for ${name}`);
      predictionOutput.textContent = `Prediction: ${spec.classes[classIndex]}. Probabilities: ${byClass.join(", ")}.`;
      return scores.length > 1 ? classIndex : 0;
    };

    const showChanges = (values, scores, output) => {
      const { inputs } = spec.examples[exampleSelect.value];
      const initialValues = inputs.map((input, j) => parseInput(spec.columns[j], input));
      const changes = [...values.keys()].filter((j) => values[j] !== initialValues[j]).map((j) => {
        const reverted = evaluateModel(spec, values.map((value, i) => (i === j ? initialValues[j] : value)));
        const effect = formatContribution(spec, scores[output] - reverted.scores[output]);
        return `${fields[j].name} from ${formatInput(j, inputs[j])} to ${formatInput(j, fields[j].value)} (${effect})`;
      });
      const [before, after] = [evaluateModel(spec, initialValues).scores, scores].map((rowScores) => spec.classes
        ? formatPercent(computeProbabilities(spec, rowScores)[spec.classes.indexOf(spec.outputs[output])])
        : formatScore(spec, rowScores[0]));
      const quantity = spec.classes ? `the probability of ${spec.outputs[output]}` : "the prediction";
      changeSummary.textContent = changes.length
        ? `You changed ${changes.join("; ")}. That moved ${quantity} from ${before} to ${after}.`
        : "";
    };

    // With more than two classes, every number is relative to the runner-up class.
    const showContributions = (values, { scores, contributions, clipping }, output) => {
      const runnerUp = scores.length > 1 ? findMaxIndexExcept(scores, output) : null;
      const computeMargin = (byOutput) => byOutput[output] - (runnerUp === null ? 0 : byOutput[runnerUp]);
      const entries = spec.columns.map((column, j) => ({
        label: values[j] === null ? `${column.name}: ${column.missingText}` : `${column.name} = ${formatInput(j, fields[j].value)}`,
        value: computeMargin(contributions.map((byColumn) => byColumn[j])),
      }));
      entries.sort((a, b) => Math.abs(b.value) - Math.abs(a.value));
      let scaleLabel = spec.targetName;
      if (runnerUp !== null) scaleLabel = `the log-odds of ${spec.outputs[output]} versus ${spec.outputs[runnerUp]}`;
      else if (spec.classes) scaleLabel = `the log-odds of ${spec.targetName} = ${spec.outputs[0]}`;
      contributionTable.replaceChildren(
        createElement("caption", { style: "text-align:left;caption-side:top" }, `Contributions to ${scaleLabel}. ${spec.note}`),
        createScoreRow("The typical row", computeMargin(spec.typicalScores)),
        ...entries.map(({ label, value }) => createContributionRow(label, value)),
        ...createClippingRows(clipping),
        createScoreRow("This row", computeMargin(scores)));
    };

    const showTerms = ({ scores, clipping, activeTerms }, output) => termTable.replaceChildren(
      createScoreRow("baseline", spec.baseline[output]),
      ...activeTerms.filter((term) => term.output === output)
        .map((term) => createContributionRow(term.text, term.weight * term.activation)),
      ...createClippingRows(clipping),
      createScoreRow(`Total for ${spec.outputs[output]}`, scores[output]));

    const updateForm = () => {
      const values = spec.columns.map((column, j) => parseInput(column, fields[j].value));
      values.forEach((value, j) => {
        const isInvalid = Number.isNaN(value);
        fields[j].setAttribute("aria-invalid", isInvalid);
        fields[j].style.outline = isInvalid ? "2px solid #d55e00" : "";
        hints[j].textContent = getInputHint(spec.columns[j], value);
      });
      const invalidNames = fields.filter((_, j) => Number.isNaN(values[j])).map((field) => field.name);
      if (invalidNames.length) {
        predictionOutput.textContent = `No prediction: invalid value for ${invalidNames.join(", ")}.`;
        delete predictionOutput.dataset.scores;
        for (const element of [changeSummary, contributionTable, termTable]) element.replaceChildren();
        return;
      }
      const evaluation = evaluateModel(spec, values);
      const output = showPrediction(evaluation.scores);
      showChanges(values, evaluation.scores, output);
      showContributions(values, evaluation, output);
      showTerms(evaluation, output);
      const subject = spec.outputs.length > 1 ? `The score for ${spec.outputs[output]} alone` : "The same score";
      termSummary.textContent = `${subject}, term by term`;
    };
    const resetForm = () => {
      spec.examples[exampleSelect.value].inputs.forEach((input, j) => (fields[j].value = input));
      updateForm();
    };

    const gridStyle = "display:grid;grid-template-columns:repeat(auto-fill,minmax(9.5em,1fr));gap:0.4em 1em;margin:0.6em 0";
    const stickyStyle = "position:sticky;top:0;z-index:1;padding:0.5em 0;border-bottom:1px solid #999;background:var(--pst-color-background,Canvas)";
    exampleSelect.onchange = resetButton.onclick = resetForm;
    root.parentElement.style.overflow = "visible";  // a scroll container would disable position:sticky
    root.replaceChildren(
      createElement("div", {}, createElement("label", {}, "Start from the example named ", exampleSelect), " ", resetButton),
      createElement("div", { style: stickyStyle }, predictionOutput, changeSummary),
      createElement("div", { style: gridStyle, oninput: updateForm, onchange: updateForm }, ...labels),
      contributionTable,
      createElement("details", {}, termSummary, termTable));
    resetForm();
    updateOnPageShow(updateForm);
  };

  const renderSlides = (root, { label, slides }) => {
    const slider = createElement("input", { type: "range", autocomplete: "off", min: 0, max: slides.length - 1, value: 0, style: "width:100%" });
    const caption = createElement("output", { style: "display:block;font-weight:bold" });
    const image = createElement("img", { style: "max-width:100%" });
    const showSlide = () => {
      const slide = slides[slider.value];
      caption.textContent = image.alt = slide.caption;
      image.src = slide.imageUrl;
    };
    slider.oninput = showSlide;
    root.replaceChildren(createElement("label", { style: "display:block" }, label, slider), caption, image);
    showSlide();
    updateOnPageShow(showSlide);
  };

  const RENDERERS = { whatIf: renderWhatIfForm, slides: renderSlides };
  for (const root of document.querySelectorAll("[data-xnn]:not([data-ready])")) {
    root.dataset.ready = "";
    RENDERERS[root.dataset.xnn](root, JSON.parse(root.dataset.spec));
  }
})();
