PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PACKAGES := integrity proxy ab_runs cli

PEERS ?= $(CURDIR)/build/peers
CONVERSATIONS ?= $(HOPDIFF_CONVERSATIONS)
SECONDS ?= 180
SDK_IMPORTS := ^(import|from) (anthropic|openai|google|support\.(sdks|sdk_results|forms|interactions))
SDK_TESTS = $(shell grep -rlE '$(SDK_IMPORTS)' tests --include='test_*.py' | sort)
GGUF ?= build/SmolLM2-1.7B-Instruct.gguf

.PHONY: demo test test-sdks lint format bench bench-alerts bench-messages bench-pairing bench-providers bench-quotes bench-search bench-spans fit-spans load fuzz mutate snapshot test-gateways test-local-servers peers real-ab real-checks

demo: .venv/.installed
	@$(BIN)/hopdiff demo

test: .venv/.installed-dev
	$(BIN)/pytest -q -rs

# On Python 3.11, mitmproxy holds the SDKs in .venv a major version behind.
test-sdks: build/sdks/.installed
	build/sdks/bin/pytest -q -rs $(SDK_TESTS)

# mypy needs to see the folders under the name that they are installed as.
lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mkdir -p build/typing/hopdiff
	@for package in $(PACKAGES); do ln -sfn ../../../$$package build/typing/hopdiff/$$package; done
	cd build/typing && $(BIN)/mypy --config-file ../../pyproject.toml $(PACKAGES:%=-p hopdiff.%)
	cd build/typing && $(BIN)/lint-imports --no-cache --config ../../pyproject.toml

format: .venv/.installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench-spans: .venv/.installed
	$(BIN)/python -m benchmarks.spans.measure

bench-quotes: .venv/.installed-dev
	$(BIN)/python -m benchmarks.quotes.measure $(CONVERSATIONS) $(ARGS)

bench-alerts: .venv/.installed
	$(BIN)/python -m benchmarks.alerts $(CASES) $(ARGS)

bench-providers: build/sdks/.installed
	build/sdks/bin/python -m benchmarks.providers $(RECORDINGS) $(ARGS)

fit-spans: .venv/.installed-dev
	$(BIN)/python -m benchmarks.spans.fit

# A peer that is not installed is reported as missing. `make peers` installs them.
bench: .venv/.installed-dev
	benchmarks/rig/isolated.sh $(PEERS) $(BIN)/python -m benchmarks.speed.measure \
		$(CONVERSATIONS:%=--conversations %) $(ARGS)

bench-messages: $(PEERS)/litellm-rust/bin/litellm-gateway
	$(MAKE) bench ARGS="--messages $(ARGS)"

bench-pairing: .venv/.installed-dev
	benchmarks/rig/isolated.sh $(PEERS) $(BIN)/python -m benchmarks.pairing $(ARGS)

bench-search: .venv/.installed-dev
	$(BIN)/python -m benchmarks.search $(ARGS)

load: .venv/.installed-dev
	benchmarks/rig/isolated.sh $(PEERS) $(BIN)/python -m benchmarks.load $(ARGS)

fuzz: .venv/.installed-dev
	$(BIN)/pip install --quiet atheris
	for target in parser events spans; do $(BIN)/python -m benchmarks.fuzz $$target $(SECONDS) || exit; done

mutate: .venv/.installed-dev
	$(BIN)/pip install --quiet 'mutmut>=3.10,<4'
	$(BIN)/python -m benchmarks.mutate $(ARGS)

snapshot: .venv/.installed
	$(BIN)/python -m benchmarks.snapshot $(ARGS)

test-gateways: .venv/.installed-dev peers \
		$(addprefix $(PEERS)/,agents/node_modules aider/bin/aider prometheus/usr/bin/promtool compose/bin/docker-compose)
	benchmarks/rig/isolated.sh $(PEERS) $(BIN)/pytest -q tests/gateways/real_*.py $(ARGS)

test-local-servers: .venv/.installed-dev build/SmolLM2-135M-Instruct.gguf \
		$(addprefix $(PEERS)/,ollama/bin/ollama llama/bin/llama-server aider/bin/aider agents/node_modules)
	benchmarks/rig/isolated.sh $(PEERS) $(BIN)/pytest -q tests/gateways/local_*.py $(ARGS)

$(PEERS)/ollama/bin/ollama:
	micromamba create -y -p $(PEERS)/ollama -c conda-forge 'ollama=0.24.0=cpu*'

$(PEERS)/llama/bin/llama-server:
	micromamba create -y -p $(PEERS)/llama -c conda-forge 'llama.cpp=9222=cpu*'

# conda-forge's Prometheus has no promtool, so this unpacks Debian's, where it may be a package apart.
$(PEERS)/prometheus/usr/bin/promtool:
	mkdir -p $(PEERS)/prometheus
	cd $(PEERS)/prometheus && apt-get download prometheus $$(apt-cache pkgnames promtool) \
		&& for package in *.deb; do dpkg --extract $$package . && rm $$package || exit; done

$(PEERS)/compose/bin/docker-compose:
	micromamba create -y -p $(PEERS)/compose -c conda-forge docker-compose=5.5.1

peers: $(addprefix $(PEERS)/,litellm/bin/litellm portkey/node_modules ferro/bin/ferrogw)

$(PEERS)/ferro/bin/ferrogw:
	$(PYTHON) -m venv $(PEERS)/ferro
	$(PEERS)/ferro/bin/pip install --quiet ferrogw==1.5.10

$(PEERS)/litellm/bin/litellm:
	$(PYTHON) -m venv $(PEERS)/litellm
	$(PEERS)/litellm/bin/pip install --quiet 'litellm[proxy]==1.108.22'

# This is the `proxy` extra, without litellm-enterprise, whose pinned version is not published.
$(PEERS)/litellm-rust/bin/litellm-gateway:
	$(PYTHON) -m venv $(PEERS)/litellm-rust
	$(@D)/pip install --quiet litellm==1.114.3
	sed -n "s/^Requires-Dist: \(.*\) \(;\|and\) extra == 'proxy'$$/\1/p" \
		$(PEERS)/litellm-rust/lib/*/site-packages/litellm-1*/METADATA \
		| grep -v enterprise | $(@D)/pip install --quiet --requirement /dev/stdin

# With a newer @hono/node-server, Portkey answers 500 to every stream.
$(PEERS)/portkey/node_modules:
	mkdir -p $(@D)
	echo '{"overrides": {"@hono/node-server": "1.13.8"}}' > $(@D)/package.json
	cd $(@D) && npm install --ignore-scripts --silent @portkey-ai/gateway@1.15.2

$(PEERS)/agents/node_modules:
	mkdir -p $(@D)
	cd $(@D) && npm install --prefix . --ignore-scripts --silent \
		@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0

$(PEERS)/aider/bin/aider:
	$(PYTHON) -m venv $(PEERS)/aider
	$(PEERS)/aider/bin/pip install --quiet aider-chat==0.86.2

# These two need llama.cpp's llama-server on PATH, or in LLAMA_SERVER.
real-ab: .venv/.installed $(GGUF)
	@mkdir -p build
	benchmarks/real_model/run.sh $(GGUF) examples/real-ab.toml examples/free-form.toml

real-checks: .venv/.installed $(GGUF)
	@mkdir -p build
	benchmarks/real_model/run.sh $(GGUF) $(addprefix examples/,gate-vs-verifier.toml leading-prompt.toml grounded-judge.toml)

build/SmolLM2-%.gguf:
	$(PYTHON) -m venv build/convert
	build/convert/bin/pip install --quiet gguf huggingface_hub numpy
	build/convert/bin/python benchmarks/real_model/to_gguf.py HuggingFaceTB/SmolLM2-$* $@

build/sdks/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --upgrade --editable '.[test]' anthropic google-genai openai
	@touch $@

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.installed
