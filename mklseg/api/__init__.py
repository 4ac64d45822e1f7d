"""Models on images in memory: what `import mklseg` offers."""
