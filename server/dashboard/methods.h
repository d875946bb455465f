#pragma once

namespace tctune::server {

class Methods;
class Workshop;

// Adds the calls of tctune.v1.Library that the dashboard's views rest on.
void add_dashboard_methods(Methods& methods, Workshop& workshop);

}  // namespace tctune::server
