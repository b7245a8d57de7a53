#include "io/page/style.h"

#include "io/page/html.h"

/* clang-format off */
static const char colours[] =
    ":root{color-scheme:light dark;--page:#f6f6f3;--card:#fff;--ink:#1a1d21;--soft:#5c636d;"
    "--rule:#e4e4df;--axis:#b4b7b9;--train:#2b62d9;--held:#bd5400;"
    "--good:#12713f;--bad:#bf2a2a;--warn:#875a00}\n"
    "@media screen and (prefers-color-scheme:dark){:root{--page:#111316;--card:#1a1d21;"
    "--ink:#eceef0;--soft:#a0a8b3;--rule:#2c3037;--axis:#555c66;--train:#75a3ff;--held:#ffa657;"
    "--good:#5cd293;--bad:#ff8b85;--warn:#e8bc55}}\n"
    "body{--tone:var(--soft)}.good{--tone:var(--good)}.bad{--tone:var(--bad)}"
    ".warn{--tone:var(--warn)}\n";

static const char frame[] =
    "*{box-sizing:border-box;margin:0;padding:0}\n"
    "body{max-width:1080px;margin:auto;padding:24px clamp(14px,4vw,40px) 40px;"
    "background:var(--page);color:var(--ink);overflow-wrap:anywhere;"
    "font:15px/1.5 Inter,system-ui,-apple-system,'Segoe UI',sans-serif;"
    "-webkit-text-size-adjust:100%}\n"
    "b,h1,h2,h3{font-weight:600}code{font:.9em ui-monospace,monospace;white-space:nowrap}\n"
    "header,footer{display:flex;flex-wrap:wrap;gap:2px 14px;align-items:baseline;"
    "color:var(--soft);font-size:13px}\n"
    "header b{color:var(--ink);font-size:17px;letter-spacing:-.02em}"
    "header bdi{flex:1 1 8em}footer{margin-top:32px}\n"
    "section{margin-top:32px;min-width:0}\n"
    "h2{font-size:16px;margin-bottom:10px}h2 small{font-size:13px;font-weight:400;"
    "color:var(--soft);margin-left:6px}\n"
    ".card,.tiles,figure{background:var(--card);border:1px solid var(--rule);border-radius:12px}\n"
    ".verdict{margin-top:36px;color:var(--soft)}.verdict .pill{margin-right:6px}\n"
    "h1{color:var(--ink);font-size:clamp(26px,5vw,38px);line-height:1.15;letter-spacing:-.025em;"
    "margin:12px 0 10px;text-wrap:balance}\n"
    ".why{font-size:17px;max-width:46em;text-wrap:pretty}.why b{color:var(--ink)}\n"
    ".pill{display:inline-block;padding:2px 10px;border-radius:20px;font-size:13px;"
    "font-weight:600;white-space:nowrap;color:var(--tone);"
    "background:color-mix(in srgb,var(--tone) 12%,transparent)}\n"
    ".tiles{display:grid;grid-auto-flow:column;grid-auto-columns:1fr;margin-top:24px;"
    "overflow:hidden;font-size:13px;color:var(--soft)}\n"
    ".tiles div{padding:16px 20px;box-shadow:-1px -1px var(--rule),-1px 0 var(--rule),"
    "0 -1px var(--rule)}\n"
    ".tiles b{display:block;color:var(--ink);font-size:clamp(22px,3vw,28px);line-height:1.35;"
    "letter-spacing:-.02em}em{font-style:normal;font-weight:600;color:var(--tone)}\n"
    ".pair{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(100%,360px),1fr));"
    "gap:0 14px}\n"
    ".pair section{display:flex;flex-direction:column}.pair .card{flex:1;padding:14px 20px}\n";

static const char charts[] =
    ".charts{display:grid;grid-template-columns:2fr 1fr;gap:14px}\n"
    "figure{display:flex;flex-direction:column;min-width:0;min-height:168px;"
    "padding:14px 26px 12px 18px}figure:first-child{grid-row:span 2}\n"
    "figcaption{display:flex;flex-wrap:wrap;gap:0 8px;align-items:baseline;font-size:13px;"
    "color:var(--soft)}h3{font-size:14px;color:var(--ink)}h3+span{flex:1}\n"
    ".key{margin-left:8px}.key:before{content:'';display:inline-block;width:14px;height:3px;"
    "border-radius:4px;margin-right:6px;vertical-align:middle;background:var(--train)}\n"
    ".key.held:before{width:8px;height:8px;background:var(--held)}"
    ".key.failed:before{width:2px;height:11px;background:var(--bad)}\n"
    ".plot{flex:1;position:relative;margin:18px 0 22px 46px}svg{overflow:visible}"
    ".plot>svg{position:absolute;width:100%;height:100%}\n"
    ".none{display:grid;place-items:center;margin:0;color:var(--soft)}\n"
    "text{font-size:12px;fill:var(--soft)}.y{text-anchor:end}.x{text-anchor:middle}\n"
    ".label{font-weight:600;fill:var(--held);stroke:var(--card);stroke-width:4;paint-order:stroke;"
    "stroke-linejoin:round}\n"
    ".grid{stroke:var(--rule)}.base{stroke:var(--axis)}.grid,.base{shape-rendering:crispEdges}\n"
    "line.failed{stroke:var(--bad);stroke-width:1.5;stroke-dasharray:3 3}\n"
    "path{fill:none;stroke:var(--train);stroke-width:2;stroke-linejoin:round;"
    "stroke-linecap:round;vector-effect:non-scaling-stroke}path.held{stroke:var(--held)}\n"
    ".raw{stroke-width:1;opacity:.35}.band{fill:var(--train);stroke-width:1;opacity:.18}\n"
    ".dot{fill:var(--train);stroke:var(--card);stroke-width:1.5}.dot.held{fill:var(--held)}\n"
    ".change{display:flex;align-items:center;gap:16px;font-size:14px;color:var(--soft)}\n"
    ".change span{flex:none;min-width:7.6em;white-space:nowrap}.change b{color:var(--ink)}\n"
    ".move{flex:1;width:0;height:14px;margin-right:5px;fill:var(--tone);stroke:var(--tone);"
    "stroke-width:2}.move .grid{stroke-width:1}.move circle{stroke:none}"
    ".move .from{fill:var(--card);stroke:var(--soft);stroke-width:1.5}\n";

static const char lists[] =
    "table{width:100%;border-collapse:collapse;font-size:14px}"
    "table,.change{font-variant-numeric:tabular-nums}\n"
    "th{text-align:left;font-weight:400}th,td{white-space:nowrap}\n"
    ".nights th,.nights td{padding:9px 10px}.nights tr>:first-child{padding-left:20px}"
    ".nights tr>:last-child{padding-right:20px}.nights td:nth-child(4){width:34%}\n"
    ".nights thead,td.wide{color:var(--soft)}.nights thead{font-size:13px}"
    ".nights tbody th{font-weight:600}.number{text-align:right}\n"
    ".nights tbody tr,.examples li+li{border-top:1px solid var(--rule)}\n"
    ".examples li{display:grid;grid-template-columns:minmax(0,1fr) 300px;gap:6px 32px;"
    "align-items:center;padding:12px 20px}\n"
    ".examples p{white-space:pre-wrap;overflow:hidden auto;max-height:9em}"
    ".prompt{font-weight:500}.answer{color:var(--soft);font-size:14px}\n"
    ".bars th{min-width:8.6em;white-space:normal}"
    ".bars th,.bars td{padding:5px 0}.bars th:first-letter{text-transform:uppercase}"
    ".bars th+td{width:100%;padding:0 16px}.bars td+td{text-align:right;color:var(--soft)}\n"
    ".bars i{display:block;height:8px;min-width:2px;border-radius:2px;background:var(--train)}\n"
    ".facts{display:grid;grid-template-columns:max-content minmax(0,1fr);gap:8px 20px;"
    "align-content:start;align-items:baseline;font-size:14px}.facts dt{color:var(--soft)}\n"
    ".facts bdi{display:block;max-height:6em;overflow:hidden auto}\n"
    ".flags{font-size:13px;color:var(--soft)}.flags b{color:var(--ink);font-weight:500}"
    ".flags span{display:inline-block;margin-right:8px}\n"
    "@media (max-width:820px){.wide{display:none}.nights td:nth-child(4){width:60%}"
    ".charts{grid-template-columns:1fr 1fr}figure:first-child{grid-area:auto/span 2;"
    "min-height:280px}.tiles{grid-auto-flow:row;grid-template-columns:1fr 1fr}"
    ".tiles div:nth-child(odd):last-child{grid-column:span 2}"
    ".examples li{grid-template-columns:minmax(0,1fr)}}\n"
    "@media (max-width:560px){figure{grid-column:span 2}.tiles div,.examples li,.pair .card"
    "{padding:12px 14px}.nights .move{display:none}.nights th,.nights td{padding:9px 4px}"
    ".nights tr>:first-child{padding-left:12px}.nights tr>:last-child{padding-right:12px}"
    ".nights td:nth-child(4){width:auto}.nights .change,.nights .pill,.nights thead{font-size:12px}"
    "h2 small{display:block;margin:0}.why{font-size:16px}}\n"
    "@media (max-width:350px){.nights .number{display:none}}\n"
    "@media print{figure,li,tr,.tiles{break-inside:avoid}*{print-color-adjust:exact}}\n";
/* clang-format on */

void takt_page_style(takt_text *text)
{
    takt_html(text, colours);
    takt_html(text, frame);
    takt_html(text, charts);
    takt_html(text, lists);
}
