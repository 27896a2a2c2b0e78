name: Release
on:
  push: {tags: ["v*"]}
permissions: {contents: read}
env:
  REGISTRY: ghcr.io
jobs:
  build:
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
          docker cp "$(docker create "$image"):/podberth" "podberth-linux-$ARCH"
      - uses: actions/upload-artifact@v4
        with: {name: "podberth-linux-${{ matrix.arch }}", path: "podberth-linux-${{ matrix.arch }}"}

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions: {contents: write, packages: write}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true, pattern: "podberth-*"}
      - uses: docker/login-action@v3
        with: {registry: "${{ env.REGISTRY }}", username: "${{ github.actor }}", password: "${{ github.token }}"}
      - name: Publish the image, the chart and the binaries
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          image="$REGISTRY/${GITHUB_REPOSITORY,,}"
          docker buildx imagetools create -t "$image:$version" "$image:$version-amd64" "$image:$version-arm64"
          sed -i "s|^  repository: podberth$|  repository: $image|" deploy/chart/values.yaml
          helm package deploy/chart --version "$version" --app-version "$version" --destination dist
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
