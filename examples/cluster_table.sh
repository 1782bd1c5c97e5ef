#!/bin/sh
# Reduce a table, check the result, and cluster it. The results go to the current folder.
#
# Usage: sh examples/cluster_table.sh TABLE.csv CLUSTERS [options that describe the table]
# For a table with no header whose last column is a label, add: --id -1
set -eu
table=$1 clusters=$2
shift 2

lowdim plan "$table" --eps 0.3 "$@"
lowdim reduce "$table" -o small.csv --eps 0.3 --save-map map.json "$@"
lowdim check "$table" small.csv --eps 0.3 "$@"

# `cluster` projects by itself, so given the table it reports centres in the table's own columns.
lowdim cluster "$table" --clusters "$clusters" -o clusters.csv --centers centers.csv "$@"
