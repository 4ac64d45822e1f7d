"""What `mklseg segment` does: regions, clusters, fitted shapes, class masks, cut-outs and measurements."""
