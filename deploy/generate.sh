#!/bin/sh
# Prints the manifest for people without Helm. The arguments go to `helm template`.
set -eu

cat <<'END'
# Made by deploy/generate.sh from the chart. Name your image in both places where it says vmforecast:VERSION.
apiVersion: v1
kind: Namespace
metadata:
  name: vmforecast
END
helm template vmforecast "$(dirname "$0")/../charts/vmforecast" --namespace vmforecast "$@" |
  grep -v -e '^# Source' -e 'app.kubernetes.io/managed-by: Helm'
