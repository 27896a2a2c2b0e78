mod agreement;
mod capacity;
mod install;
mod outage;
mod placement;
mod tenants;
mod validation;
