<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-myotome-project">
    <comment>Myotome project</comment>
    <icon name="myotome"/>
    <glob pattern="*.myotome"/>
  </mime-type>
</mime-info>
