name: Release
on:
  push: {tags: ["v*"]}
permissions: {contents: read}
env:
  REGISTRY: ghcr.io
jobs:
  linux:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions: {contents: read, packages: write}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/login-action@v3
        with: {registry: "${{ env.REGISTRY }}", username: "${{ github.actor }}", password: "${{ github.token }}"}
      - name: Build, try and push the image
        run: |
          version=${GITHUB_REF_NAME#v}
          image="$REGISTRY/${GITHUB_REPOSITORY,,}:$version-$ARCH"
          docker build -f deploy/Containerfile -t "$image" .
          test "$(docker run --rm "$image" --version)" = "podberth $version"
          docker run --rm --read-only "$image" demo
          docker push "$image"
          docker cp "$(docker create "$image"):/podberth" podberth
      - uses: actions/upload-artifact@v4
        with: {name: "podberth-linux-${{ matrix.arch }}", path: podberth}

  desktop:
    strategy:
      matrix:
        include:
          - {name: darwin-arm64, runner: macos-15, binary: podberth}
          - {name: darwin-amd64, runner: macos-15-intel, binary: podberth}
          - {name: windows-amd64, runner: windows-2025, binary: podberth.exe}
    runs-on: ${{ matrix.runner }}
    env:
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 run --profile dist --locked -- demo
      - uses: actions/upload-artifact@v4
        with: {name: "podberth-${{ matrix.name }}", path: "target/dist/${{ matrix.binary }}"}

  publish:
    needs: [linux, desktop]
    runs-on: ubuntu-24.04
    # The id-token signs, with no key to keep.
    permissions: {contents: write, packages: write, id-token: write}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: dist, pattern: "podberth-*"}
      - uses: docker/login-action@v3
        with: {registry: "${{ env.REGISTRY }}", username: "${{ github.actor }}", password: "${{ github.token }}"}
      - uses: azure/setup-helm@v4
      - uses: sigstore/cosign-installer@v3
      - uses: anchore/sbom-action@v0
        with: {file: Cargo.lock, format: spdx-json, output-file: dist/podberth.spdx.json, upload-artifact: false, upload-release-assets: false}
      - name: Publish and sign the image, the chart and the binaries
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          image="$REGISTRY/${GITHUB_REPOSITORY,,}"
          charts="$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"
          docker buildx imagetools create -t "$image:$version" "$image:$version-amd64" "$image:$version-arm64"
          deploy/package-release dist "$version" "$image" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          helm push "dist/podberth-$version.tgz" "oci://$charts"
          cosign sign --yes "$image:$version" "$charts/podberth:$version"
          cosign attest --yes --type spdxjson --predicate dist/podberth.spdx.json "$image:$version"
          cosign sign-blob --yes --bundle dist/checksums.txt.bundle dist/checksums.txt
          gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md dist/*
