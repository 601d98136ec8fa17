// A dashboard's JSON, by the types of @grafana/schema. tests/lint/dashboards uses it.

import type { Dashboard, FieldConfig, GraphFieldConfig, Panel } from "@grafana/schema";
import type * as barGauge from "@grafana/schema/dist/esm/raw/composable/bargauge/panelcfg/x/BarGaugePanelCfg_types.gen.js";
import type * as stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen.js";
import type * as timeSeries from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen.js";

/** JSON spells an enum as its value. */
type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;

/** Grafana fills in the options that a panel leaves out. */
type Sparse<T> = T extends unknown[] ? T : T extends object ? { [K in keyof T]?: Sparse<T[K]> } : T;

type PanelOf<Kind, Options, Custom = never> = Omit<Panel, "type" | "options" | "fieldConfig"> & {
  type: Kind;
  options: Sparse<Options>;
  fieldConfig: { defaults: Omit<FieldConfig, "custom"> & { custom?: Custom }; overrides: [] };
};

type AnyPanel =
  | PanelOf<"timeseries", timeSeries.Options, GraphFieldConfig>
  | PanelOf<"stat", stat.Options>
  | PanelOf<"bargauge", barGauge.Options>;

export type Board = Json<Omit<Dashboard, "panels"> & { panels: AnyPanel[] }>;
