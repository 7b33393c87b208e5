#!/bin/sh
# Conda and others set these for their own Python and Qt.
unset PYTHONHOME PYTHONPATH QT_PLUGIN_PATH QT_QPA_PLATFORM_PLUGIN_PATH QT_API PYQTGRAPH_QT_LIB
exec /{runtime}/bin/python -m {module} "$@"
