"""Archives, label files, tables, images and configs."""
