# For a tag such as v0.1.0: the binaries, both images, the chart and the plain manifest.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v4
      - id: names
        name: The tag is the version of the crate and of the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qx "version = \"$version\"" Cargo.toml
          grep -qx "version: $version" charts/vmforecast/Chart.yaml
          grep -qx "appVersion: $version" charts/vmforecast/Chart.yaml
          printf '%s\n' "version=$version" "image=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"
      - run: rustup default 1.95
      - run: cargo test --release --locked --lib --test cli

  binaries:
    needs: check
    strategy:
      matrix:
        include:
          - {runner: ubuntu-22.04, name: linux-amd64}
          - {runner: ubuntu-22.04-arm, name: linux-arm64}
          - {runner: macos-14, name: macos-arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - name: Build, test the kernels on this processor, and pack
        run: |
          cargo test --release --locked --lib nn::
          cargo build --release --locked
          strip target/release/vmforecast
          tar -czf "vmforecast-${{ matrix.name }}.tar.gz" LICENSE -C target/release vmforecast
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: vmforecast-*.tar.gz

  images:
    needs: check
    strategy:
      matrix:
        include:
          - {target: cpu, suffix: ""}
          - {target: cuda, suffix: -cuda}
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.check.outputs.image }}:${{ needs.check.outputs.version }}${{ matrix.suffix }}
      TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build --target ${{ matrix.target }} --tag "$IMAGE" .
      - run: docker run --rm "$IMAGE" forecast --example --method pretrained
      - run: |
          printenv TOKEN | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
          docker push "$IMAGE"

  publish:
    needs: [check, binaries, images]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.check.outputs.image }}
      VERSION: ${{ needs.check.outputs.version }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Point the chart at the image, and publish
        run: |
          sed -i "s|^  repository: vmforecast$|  repository: $IMAGE|" charts/vmforecast/values.yaml
          deploy/generate.sh >dist/install.yaml
          helm package charts/vmforecast --destination dist
          printenv GH_TOKEN | helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
          helm push "dist/vmforecast-$VERSION.tgz" "oci://$IMAGE/charts"
          (cd dist && sha256sum ./* >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md dist/* SHA256SUMS
