"""Scripts for those who maintain Myotome."""
