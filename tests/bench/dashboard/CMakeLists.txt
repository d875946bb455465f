# `cmake --build build --target dashboard_bench` builds what views.py needs.
add_custom_target(dashboard_bench)
add_dependencies(dashboard_bench tctune tctune-child tctune-fill)
