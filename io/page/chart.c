/* Labels lie at percentages of a picture without a scale, and curves in one inside it that
 * stretches. So text and lines keep their size at any width. */
#include "io/page/chart.h"

#include <math.h>
#include <stdio.h>

enum {
    MOST_DOTS = 40,
    SMOOTHED_SHARE = 10, /* a curve is smoothed over one in so many of its points, each way */
    MOST_SMOOTHED = 14
};

void takt_curve_add(takt_curve *curve, uint64_t step, uint32_t count, double value)
{
    if (step < curve->first_step || step > curve->last_step) {
        return;
    }
    uint64_t width = (curve->last_step - curve->first_step) / TAKT_CURVE_BINS + 1;
    takt_bin *bin = &curve->bins[(step - curve->first_step) / width];
    if (!(fabs(value) < 1e39)) {
        bin->has_failed = true;
        return;
    }
    bin->least = bin->weight > 0 && bin->least < value ? bin->least : value;
    bin->most = bin->weight > 0 && bin->most > value ? bin->most : value;
    bin->weight += count;
    bin->steps += count * ((double)step - (count - 1) / 2.0);
    bin->sum += count * value;
}

typedef struct axis {
    double low, high;
    double tick; /* 0 on a logarithmic one */
} axis;

typedef struct plot {
    takt_text *text;
    axis x, y;
} plot;

/* The least of 1, 2 and 5 times a power of ten that cuts the span into at most so many parts. */
static double round_tick(double span, double parts)
{
    double power = 1e-42;
    while (power * 10 < span / parts) {
        power *= 10;
    }
    double ratio = span / parts / power;
    return power * (ratio <= 1.001 ? 1 : ratio <= 2.001 ? 2 : ratio <= 5.001 ? 5 : 10);
}

static double round_down(double value, double tick)
{
    return (double)llround(value / tick - 0.4999) * tick;
}

/* Returns how many of its bins have a value. */
static unsigned widen(axis *range, const takt_curve *curve)
{
    unsigned count = 0;
    for (unsigned i = 0; curve && i < TAKT_CURVE_BINS; i++) {
        const takt_bin *bin = &curve->bins[i];
        if (bin->weight > 0) {
            range->low = bin->least < range->low ? bin->least : range->low;
            range->high = bin->most > range->high ? bin->most : range->high;
            count++;
        }
    }
    return count;
}

static axis round_values(axis range, bool starts_at_zero)
{
    if (range.low >= 0 && (starts_at_zero || range.low < range.high / 3)) {
        range.low = 0;
    }
    /* Labels have three digits, which must tell them apart. */
    double least_span = fabs(range.high) > 1e-38 ? fabs(range.high) / 20 : 1;
    double span = range.high - range.low;
    double tick = round_tick(span > least_span ? span : least_span, starts_at_zero ? 4 : 6);
    axis rounded = {round_down(range.low, tick), -round_down(-range.high, tick), tick};
    if (rounded.high - rounded.low < 1.5 * tick) {
        rounded.high += tick;
        rounded.low -= rounded.low != 0 ? tick : 0;
    }
    return rounded;
}

/* The steep start of a long run, or a loss that explodes, would flatten all the rest. */
static axis choose_values(axis range, const takt_chart *chart, double steps)
{
    double least_ratio = steps >= TAKT_CURVE_BINS ? 4 : 1e4;
    if (!chart->starts_at_zero && range.low > 1e-38 && range.high > least_ratio * range.low) {
        return (axis){range.low / 1.1, range.high * 1.1, 0};
    }
    return round_values(range, chart->starts_at_zero);
}

static takt_words across(const plot *self, double step)
{
    return takt_show_place((step - self->x.low) / (self->x.high - self->x.low));
}

static takt_words down(const plot *self, double value)
{
    const axis *y = &self->y;
    return takt_show_place(y->tick > 0 ? (y->high - value) / (y->high - y->low)
                                       : log(y->high / value) / log(y->high / y->low));
}

static void write_level(const plot *self, double value)
{
    takt_words y = down(self, value);
    takt_text_format(self->text,
                     "<line class=\"grid\" x2=\"100%%\" y1=\"%s%%\" y2=\"%s%%\"/>"
                     "<text class=\"y\" x=\"-8\" y=\"%s%%\" dy=\"4\">%s</text>",
                     y.text, y.text, y.text, takt_show_short(value + 0.0).text);
}

/* Round values, each at least a tenth of the height above the last. */
static void write_logarithmic_levels(const plot *self)
{
    static const double digits[] = {1, 1.5, 2, 3, 5, 7};
    double height = log(self->y.high / self->y.low);
    double last = 0;
    double power = 1e-39;
    for (int exponent = -39; exponent < 40; exponent++) {
        for (size_t i = 0; i < TAKT_COUNT_OF(digits); i++) {
            double value = digits[i] * power;
            bool is_round = i == 0 || height < 3 || (height < 6 && i % 2 == 0);
            if (is_round && value >= self->y.low && value <= self->y.high &&
                (last == 0 || log(value / last) >= height / 10)) {
                write_level(self, last = value);
            }
        }
        power *= 10;
    }
}

static void write_axes(const plot *self)
{
    const axis *y = &self->y;
    for (int i = 0; y->tick > 0 && i * y->tick < (y->high - y->low) * 1.001; i++) {
        write_level(self, round_down(y->low + i * y->tick, y->tick));
    }
    if (y->tick == 0) {
        write_logarithmic_levels(self);
    }
    takt_html(self->text, "<line class=\"base\" x2=\"100%\" y1=\"100%\" y2=\"100%\"/>");
    double first = -round_down(-self->x.low, self->x.tick);
    for (int i = 0; i < 9 && first + i * self->x.tick <= self->x.high + 0.01; i++) {
        double step = first + i * self->x.tick + 0.0;
        bool is_round = self->x.tick > 999 && self->x.tick * 100 > self->x.high;
        takt_text_format(self->text, "<text class=\"x\" x=\"%s%%\" y=\"100%%\" dy=\"20\">%s</text>",
                         across(self, step).text,
                         (is_round ? takt_show_short(step) : takt_show_fixed(step, 0)).text);
    }
}

/* Of the bins within `radius`. That narrows towards the start, where a loss falls fastest. */
static double mean_around(const takt_curve *curve, unsigned index, unsigned radius)
{
    double sum = 0;
    double weight = 0;
    unsigned first = 0;
    while (curve->bins[first].weight == 0) {
        first++;
    }
    radius = takt_min32(radius, index - first);
    for (unsigned i = index - radius; i <= index + radius && i < TAKT_CURVE_BINS; i++) {
        double nearness = radius + 1 - fabs((double)i - index);
        sum += nearness * curve->bins[i].sum;
        weight += nearness * curve->bins[i].weight;
    }
    return sum / weight;
}

/* It breaks where no value is finite, and a piece of one point shows as a dot. */
static void write_line(const plot *self, const takt_curve *curve, unsigned radius, const char *kind)
{
    takt_text_format(self->text, "<path class=\"%s\" d=\"", kind);
    bool is_drawing = false;
    for (unsigned i = 0; i < TAKT_CURVE_BINS; i++) {
        const takt_bin *bin = &curve->bins[i];
        if (bin->weight > 0) {
            takt_text_format(self->text, "%c%s %s%s", is_drawing ? 'L' : 'M',
                             across(self, bin->steps / bin->weight).text,
                             down(self, mean_around(curve, i, radius)).text,
                             is_drawing ? "" : "h0");
        }
        is_drawing = bin->weight > 0 || (is_drawing && !bin->has_failed);
    }
    takt_html(self->text, "\"/>");
}

/* From the least to the most of each bin, so that no spike is lost. */
static void write_band(const plot *self, const takt_curve *curve)
{
    char command = 'M';
    takt_html(self->text, "<path class=\"band\" d=\"");
    for (unsigned i = 0; i < 2 * TAKT_CURVE_BINS; i++) {
        bool is_back = i >= TAKT_CURVE_BINS;
        const takt_bin *bin = &curve->bins[is_back ? 2 * TAKT_CURVE_BINS - 1 - i : i];
        if (bin->weight > 0) {
            takt_text_format(self->text, "%c%s %s", command,
                             across(self, bin->steps / bin->weight).text,
                             down(self, is_back ? bin->least : bin->most).text);
            command = 'L';
        }
    }
    takt_html(self->text, "\"/>");
}

static void write_dots(const plot *self, const takt_curve *curve, const char *kind)
{
    for (const takt_bin *bin = curve->bins; bin < curve->bins + TAKT_CURVE_BINS; bin++) {
        if (bin->weight > 0) {
            double step = bin->steps / bin->weight;
            double value = bin->sum / bin->weight;
            takt_text_format(self->text,
                             "<circle class=\"%s\" cx=\"%s%%\" cy=\"%s%%\" r=\"4.5\">"
                             "<title>Step %s: %s</title></circle>",
                             kind, across(self, step).text, down(self, value).text,
                             takt_show_fixed(step, 0).text, takt_show_loss(value).text);
        }
    }
}

/* A few dots are the night's verdict, and so say their values. */
static void label_dots(const plot *self, const takt_curve *curve)
{
    for (const takt_bin *bin = curve->bins; bin < curve->bins + TAKT_CURVE_BINS; bin++) {
        if (bin->weight > 0) {
            double step = bin->steps / bin->weight;
            bool is_left = step < (self->x.low + self->x.high) / 2;
            takt_text_format(self->text,
                             "<text class=\"label\" x=\"%s%%\" y=\"%s%%\" dx=\"%d\" dy=\"-9\" "
                             "text-anchor=\"%s\">%s</text>",
                             across(self, step).text, down(self, bin->sum / bin->weight).text,
                             is_left ? 4 : 0, is_left ? "start" : "middle",
                             takt_show_loss(bin->sum / bin->weight).text);
        }
    }
}

static bool has_failed(const takt_chart *chart, unsigned index)
{
    return chart->line->bins[index].has_failed ||
           (chart->dots && chart->dots->bins[index].has_failed);
}

static void write_failures(const plot *self, const takt_chart *chart)
{
    const takt_curve *curve = chart->line;
    uint64_t width = (curve->last_step - curve->first_step) / TAKT_CURVE_BINS + 1;
    for (unsigned i = 0; i < TAKT_CURVE_BINS; i++) {
        if (has_failed(chart, i)) {
            takt_words x = across(self, (double)(curve->first_step + i * width));
            takt_text_format(self->text,
                             "<line class=\"failed\" x1=\"%s%%\" x2=\"%s%%\" y2=\"100%%\"/>",
                             x.text, x.text);
        }
    }
}

static void write_caption(takt_text *text, const takt_chart *chart, bool has_dots, bool is_smooth,
                          bool is_logarithmic)
{
    bool fails = false;
    for (unsigned i = 0; i < TAKT_CURVE_BINS; i++) {
        fails |= has_failed(chart, i);
    }
    takt_text_format(text, "<figure><figcaption><h3>%s</h3><span>%s</span>", chart->title,
                     is_logarithmic ? "on a log scale" : chart->unit);
    if (chart->dots) {
        takt_text_format(text, "<span class=\"key\">Training%s</span>%s",
                         is_smooth ? ", smoothed" : "",
                         has_dots ? "<span class=\"key held\">Held out</span>" : "");
    }
    takt_html(text, fails ? "<span class=\"key failed\">Not finite</span>" : "");
    takt_html(text, "</figcaption>");
}

void takt_chart_write(takt_text *text, const takt_chart *chart)
{
    const takt_curve *line = chart->line;
    axis values = {.low = INFINITY, .high = -INFINITY};
    unsigned points = widen(&values, line);
    unsigned dots = widen(&values, chart->dots);
    unsigned radius = chart->smooths ? takt_min32(points / SMOOTHED_SHARE, MOST_SMOOTHED) : 0;
    if (points + dots == 0) {
        write_caption(text, chart, false, false, false);
        takt_html(text, "<p class=\"plot none\">No finite value</p></figure>");
        return;
    }
    double span = (double)takt_max(line->last_step - line->first_step, 1);
    double first = (double)line->first_step;
    plot self = {text,
                 {first, first + span, round_tick(span > 5 ? span : 5, first < 100 * span ? 5 : 2)},
                 choose_values(values, chart, span)};
    write_caption(text, chart, dots > 0, radius > 0, self.y.tick == 0);
    takt_text_format(text, "<div class=\"plot\"><svg role=\"img\" aria-label=\"%s by step, ",
                     chart->title);
    takt_text_format(text, "between %s and %s\">", takt_show_short(values.low).text,
                     takt_show_short(values.high).text);
    write_axes(&self);
    write_failures(&self, chart);
    takt_html(text, "<svg viewBox=\"0 0 100 100\" preserveAspectRatio=\"none\">");
    if (span >= TAKT_CURVE_BINS) {
        write_band(&self, line);
    } else if (radius > 0) {
        write_line(&self, line, 0, "raw");
    }
    write_line(&self, line, radius, "line");
    /* Between two alone, a line would claim to know the way. */
    if (dots > 2) {
        write_line(&self, chart->dots, 0, "line held");
    }
    takt_html(text, "</svg>");
    if (points == 1) {
        write_dots(&self, line, "dot");
    }
    if (dots > 0 && dots <= MOST_DOTS) {
        write_dots(&self, chart->dots, "dot held");
    }
    if (dots > 0 && dots <= 2) {
        label_dots(&self, chart->dots);
    }
    takt_html(text, "</svg></div></figure>");
}

void takt_chart_move(takt_text *text, double from, double to, double most)
{
    if (isfinite(from) && isfinite(to)) {
        takt_words start = takt_show_place(from / most);
        takt_words end = takt_show_place(to / most);
        takt_text_format(text,
                         "<svg class=\"move %s\" aria-hidden=\"true\"><line class=\"grid\" "
                         "x2=\"100%%\" y1=\"7\" y2=\"7\"/><line x1=\"%s%%\" x2=\"%s%%\" y1=\"7\" "
                         "y2=\"7\"/><circle class=\"from\" cx=\"%s%%\" cy=\"7\" r=\"3.5\"/>"
                         "<circle cx=\"%s%%\" cy=\"7\" r=\"4.5\"/></svg>",
                         to < from ? "good" : "bad", start.text, end.text, start.text, end.text);
    }
}
