#!/bin/sh
# Prints how many VMs a group needs, for a cloud's own scaling command. Needs kubectl and jq.
#
#   replicas.sh NAMESPACE FORECASTER BUSY [TARGET]
#
# BUSY is the sum of the VMs' CPU ratios now, for what no forecast sees coming. Without a valid
# forecast it prints nothing and fails, so that the caller leaves the group as it is.
set -eu

forecaster=$(kubectl --namespace "$1" get "vlf/$2" --output json)
printf '%s' "$forecaster" | jq --argjson busy "$3" --argjson target "${4:-0.7}" '
  .status.forecast
  # An operator that is down cannot withdraw its forecast.
  | if .total.cpu.peak != null and (.validUntil | fromdate) > now
    then [.total.cpu.peak, $busy] | max / $target | ceil
    else "there is no valid forecast\n" | halt_error
    end'
