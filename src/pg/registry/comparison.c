/*
 * Both models are measured on rows that neither was fitted to, as a whole and in parts; the parts' spread is the
 * noise. Spoiled labels fool that test, since the candidate has learned the spoiling, so it must also have kept the
 * live model's skill: its gain over a constant model.
 */
#include "pg/registry/comparison.h"

#include <math.h>

#include "utils/guc.h"

#include "pg/model_bytes.h"
#include "pg/registry/privileged.h"
#include "pg/training/evaluate.h"
#include "pg/training/training_scan.h"

#define NOISE_ERRORS 2
#define KEPT_SKILL 0.5

/* Skill on fitted rows overstates it, so less of it has to remain. */
#define KEPT_FITTED_SKILL 0.1

/* With no estimate of the noise, a smaller skill is too uncertain to judge by; so is one from fewer rows. */
#define LEAST_SURE_SKILL 0.05
#define LEAST_SURE_ROWS 200

typedef struct Scores {
    double whole, parts[COMPARED_PARTS];
} Scores;

typedef struct Trial {
    const TrainingCall *candidate;
    Source rows;
    StringInfoData condition;
    Metric metric;
} Trial;

/* A model cannot be measured on a class that it has never seen. */
static void keep_known_classes(Trial *trial, const Model *model)
{
    for (uint32 k = 0; k < model->class_count; k++)
        appendStringInfo(&trial->condition, "%s%s%s",
                         k ? "" : psprintf(" AND %s::text IN (", quote_identifier(trial->candidate->target)),
                         quote_literal_cstr(from_utf8(model->classes[k])), k + 1 < model->class_count ? ", " : ")");
}

static Scores measure(Trial *trial, const bytea *model)
{
    Scores scores;
    for (int part = -1; part < COMPARED_PARTS; part++) {
        trial->rows.from_item =
            psprintf("(SELECT * FROM withheld WHERE %d IN (-1, \"" PART_COLUMN "\")%s) AS source", part,
                     trial->condition.data);
        *(part < 0 ? &scores.whole : &scores.parts[part]) = evaluate_metric(model, &trial->rows, trial->metric);
    }
    return scores;
}

/* NaN with fewer than two parts. */
static double noise_between(const Scores *a, const Scores *b)
{
    double count = 0, sum = 0, squares = 0;
    for (int part = 0; part < COMPARED_PARTS; part++) {
        double difference = a->parts[part] - b->parts[part];
        if (isfinite(difference)) {
            count++;
            sum += difference;
            squares += difference * difference;
        }
    }
    return count < 2 ? NAN : NOISE_ERRORS * sqrt(fmax(squares - sum * sum / count, 0) / (count - 1) / count);
}

static double recorded_skill(const Model *model, bool is_held_out)
{
    for (uint32 c = model->curve_count; c-- > 0;) {
        const Curve *curve = &model->curves[c];
        if (curve->is_held_out == is_held_out && model->rounds >= 1 && model->rounds <= curve->rounds)
            return skill_of(curve->values[model->rounds - 1], curve->constant, metric_prefers_high(curve->metric));
    }
    return NAN;
}

static bytea *without_trees(const Model *model)
{
    Model constant = *model;
    constant.tree_count = 0;
    ByteBuffer bytes = model_encode(&constant);
    return model_seal(&bytes);
}

static Trial open_trial(const TrainingCall *candidate, const Model *model)
{
    EphemeralNamedRelation rows = palloc(sizeof *rows);
    *rows =
        (EphemeralNamedRelationData){{"withheld", InvalidOid, withheld_row_type(&candidate->source),
                                      ENR_NAMED_TUPLESTORE, (double)tuplestore_tuple_count(candidate->withheld)},
                                     candidate->withheld};
    const Options *options = &candidate->recipe.options;
    Trial trial = {candidate,
                   {.columns = candidate->source.columns, .rows = rows},
                   .metric = options->metric_count ? options->metrics[options->metric_count - 1]
                                                   : usual_metric(find_choice(OBJECTIVE_NAMES, model->objective))};
    initStringInfo(&trial.condition);
    keep_known_classes(&trial, model);
    return trial;
}

/* On the old classes alone, a model that knows a new one would always look worse. */
static bool knows_classes(const Model *live, const Model *candidate)
{
    uint32 known = 0;
    for (uint32 k = 0; k < candidate->class_count; k++)
        for (uint32 j = 0; j < live->class_count; j++)
            known += strcmp(candidate->classes[k], live->classes[j]) == 0;
    return known == candidate->class_count;
}

static char *collapse(double skill, double live_skill)
{
    return psprintf("its skill has collapsed to %.3g from the live version's %.3g", skill, live_skill);
}

static void compare(Verdict *verdict, const TrainingCall *candidate, const bytea *live, double live_skill)
{
    const Model *model = model_open(candidate->result), *live_model = model_open(live);
    Trial trial = open_trial(candidate, model);
    Scores own = measure(&trial, candidate->result), constant = measure(&trial, without_trees(model));
    Scores other = knows_classes(live_model, model) ? measure(&trial, live) : (Scores){NAN};
    bool prefers_high = METRIC_SPECS[trial.metric.kind].prefers_high;
    double lead = prefers_high ? own.whole - other.whole : other.whole - own.whole,
           noise = noise_between(&own, &other);
    double skill = skill_of(own.whole, constant.whole, prefers_high),
           fitted_skill = recorded_skill(live_model, false);
    double best_skill = skill_of(own.whole + (prefers_high ? 1 : -1) * noise_between(&own, &constant),
                                 constant.whole, prefers_high);
    verdict->score = own.whole;
    verdict->live_score = other.whole;
    verdict->skill = verdict->rows >= LEAST_SURE_ROWS ? skill : NAN;
    if (lead < -noise)
        verdict->objection =
            psprintf("it is worse than the live version by %.3g, and noise explains %.3g", -lead, noise);
    else if (live_skill > 0 && best_skill < live_skill * KEPT_SKILL)
        verdict->objection = collapse(skill, live_skill);
    else if (isnan(live_skill) && lead > noise && best_skill < fitted_skill * KEPT_FITTED_SKILL)
        verdict->objection = collapse(skill, fitted_skill); /* the live one has failed too, so the labels changed */
}

Verdict judge_candidate(const TrainingCall *candidate, const bytea *live, double live_skill)
{
    Verdict verdict = {NULL, tuplestore_tuple_count(candidate->withheld), NAN, NAN, NAN};
    if (!live)
        return verdict;
    if (isnan(live_skill))
        live_skill = recorded_skill(model_open(live), true);
    if (verdict.rows) {
        int settings = NewGUCNestLevel();
        set_for_now("client_min_messages", "error"); /* a metric may well be undefined in a part */
        compare(&verdict, candidate, live, live_skill);
        AtEOXact_GUC(true, settings);
    }
    double skill = recorded_skill(model_open(candidate->result), true);
    if (!verdict.objection && isnan(verdict.skill) && live_skill > LEAST_SURE_SKILL &&
        skill < live_skill * KEPT_SKILL)
        verdict.objection = collapse(skill, live_skill);
    return verdict;
}
