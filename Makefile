# Needs only Go and make. `make help` lists the targets.

LINT_VERSION := v2.12.2
LINT := $(CURDIR)/bin/golangci-lint-$(LINT_VERSION)/bin/golangci-lint

# The race detector needs cgo, which Go turns off where there is no C compiler.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

.DEFAULT_GOAL := help
.PHONY: help build run dist dist-check clean test fuzz soak lint bench bench-daemon bench-adapters bench-redis bench-surge bench-overload bench-pressure bench-servers bench-pacing bench-random bench-sim
# Benchmarks that ran side by side would spoil each other's figures.
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
	@echo 'ARGS="..." passes flags to run and to the benchmarks.'

build: ## Build the daemon into bin/
	go build -buildvcs=auto -o bin/ ./cmd/adaptived

run: build ## Build the daemon and run it
	bin/adaptived $(ARGS)

dist: ## Build static archives and their checksums into dist/; PLATFORMS=linux/amd64 builds one
	rm -rf dist
	go run ./internal/dist $(PLATFORMS)

dist-check: ## Build this machine's archive, unpack it elsewhere and call /allow
	internal/dist/check.sh

clean: ## Remove bin/ and dist/
	rm -rf bin dist

# These would crawl under the race detector. They compute on one goroutine, or drive code that other tests race.
SEQUENTIAL := $(addprefix ./internal/,adapter/pace daemon/agreement support/chart overload/brake overload/law overload/sim quota/match workload/scenario)
CONCURRENT = $(filter-out $(SEQUENTIAL),$(patsubst $(shell go list -m)%,.%,$(shell go list ./...)))
# These run both ways: the race detector leaves out their tests that count allocations or play long scenarios.
PARTLY_RACED = $(patsubst %/,%,$(dir $(shell grep -rlE --include='*_test.go' '^//go:build !race|testing\.Short' .)))
# These need chromedp, gin or Envoy's config types, which are slow to build a second time for the race detector.
E2E_UNRACED := ./dashboard ./envoy ./routers
E2E_RACED = $(filter-out $(E2E_UNRACED),$(patsubst e2e/%/,./%,$(filter %/,$(wildcard e2e/*/))))

# `make lint` runs vet. A program built for the race detector would sleep for a second as it exits.
TEST_RACED := GORACE=atexit_sleep_ms=0 go test -vet=off -short $(RACE)
# Without cgo, the tests share their builds with the archives.
TEST_UNRACED := CGO_ENABLED=0 go test -vet=off

test: ## Test every module, with the race detector if there is a C compiler
	$(TEST_RACED) $(CONCURRENT)
	$(TEST_UNRACED) $(sort $(SEQUENTIAL) $(PARTLY_RACED))
	cd e2e && $(TEST_RACED) $(E2E_RACED)
	cd e2e && $(TEST_UNRACED) $(E2E_UNRACED)
	cd bench && $(TEST_UNRACED) ./...

fuzz: ## Fuzz each parser for 20 s
	@set -e; grep -ro --include='*_test.go' '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime 20s "$$(dirname "$$file")"; \
	done

soak: ## Run the daemon for 20 minutes under changing load, and check that nothing leaks
	cd bench && go run ./cmd/soak $(ARGS)

lint: $(LINT) ## Lint every module; the first run installs golangci-lint into bin/
	$(LINT) run ./...
	cd e2e && $(LINT) run ./...
	cd bench && $(LINT) run ./...

# Building it takes minutes, so conda-forge's build comes first where micromamba is at hand.
$(LINT):
	{ command -v micromamba && micromamba create -y -q -p $(dir $(@D)) -c conda-forge golangci-lint=$(LINT_VERSION:v%=%); } || \
		GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

bench: ## Time single calls, beside other limiters
	cd bench && go run ./cmd/speed $(ARGS)

bench-daemon: ## Load the daemon with wrk, beside net/http and nginx
	cd bench && go run ./cmd/daemon $(ARGS)

bench-adapters: ## Time the middleware, proxy, interceptors and Envoy service, each beside none
	cd bench && go run ./cmd/http $(ARGS) && go run ./cmd/grpc $(ARGS)

bench-redis: ## Time shared rules, beside redis_rate
	cd bench && go test -run '^$$' -bench Redis $(ARGS)

bench-surge: ## Play a surge and healthy growth over HTTP, with adaptived and with no limiter
	cd bench && go run ./cmd/overload -limiters none,ours -scenarios pool-surge,healthy-step -check $(ARGS)

bench-overload: ## Play every scenario and site against every limiter, and redraw docs/figures (about 2.5 hours)
	cd bench && go run ./cmd/overload -check -out ../docs/figures $(ARGS)

bench-pressure: ## Put a real process under memory and goroutine pressure
	cd bench && go run ./cmd/pressure -check $(ARGS)

bench-servers: ## Overload gunicorn, Node, llama-server and a service on PostgreSQL, with adaptived and with no limiter
	cd bench && go run ./cmd/servers -check $(ARGS)

bench-pacing: ## Find the hidden limits of a model API and of nginx, through Transport and the gRPC client
	cd bench && go run ./cmd/pacing $(ARGS)

bench-random: ## Score the control law on random scenarios and sites in the simulator
	go run ./internal/overload/sim/cmd/random $(ARGS)
	go run ./internal/overload/sim/cmd/random -sites $(ARGS)
	go run ./internal/overload/sim/cmd/random -streams -count 300 $(ARGS)

bench-sim: ## Score the control law on the named scenarios and sites in the simulator
	go run ./internal/overload/sim/cmd/scenarios $(ARGS)
