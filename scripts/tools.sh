# shellcheck shell=bash
# Installs pinned tools under target/tools, and names each to the tests. Source it from the repository's root.
tools="$PWD/target/tools"

install_python_tools() {
  if ! cmp --silent scripts/requirements.txt "$tools/python/requirements.txt"; then
    python3 -m venv "$tools/python"
    "$tools/python/bin/pip" install --quiet --requirement scripts/requirements.txt
    cp scripts/requirements.txt "$tools/python/"
  fi
  export TIDEMARK_TEST_PYTHON="$tools/python/bin/python" TIDEMARK_TEST_TSQL_PARSER="$tools/python/bin/maxdop"
}

# Each test that needs Azurite starts and stops one of its own.
install_azurite() {
  export TIDEMARK_TEST_AZURITE="$tools/azurite/node_modules/azurite/dist/src/blob/main.js"
  [[ -f "$TIDEMARK_TEST_AZURITE" ]] || npm install --silent --ignore-scripts --prefix "$tools/azurite" azurite@3.35.0
}

install_mock_tds() {
  export TIDEMARK_TEST_MOCK_TDS="$tools/mock-tds/bin/mssql-mock-tds"
  [[ -x "$TIDEMARK_TEST_MOCK_TDS" ]] || cargo install --quiet --debug --root "$tools/mock-tds" mssql-mock-tds@0.3.0
}

find_chromium() {
  TIDEMARK_TEST_CHROMIUM="${TIDEMARK_TEST_CHROMIUM:-$(command -v chromium chromium-browser google-chrome | head -n 1 || true)}"
  export TIDEMARK_TEST_CHROMIUM
}

# A release, from its commit. A variable such as TIDEMARK_TEST_RELEASED_0_1 may name its binary instead.
build_released() {
  local release="$1" commit="$2"
  local variable="TIDEMARK_TEST_RELEASED_$release" home="$tools/released-$release"
  export "$variable=${!variable:-$home/target/release/tidemark}"
  if [[ ! -x "${!variable}" ]]; then
    mkdir -p "$home"
    git archive "$commit" | tar --extract --directory "$home"
    cargo build --release --locked --manifest-path "$home/Cargo.toml" --target-dir "$home/target"
  fi
}
